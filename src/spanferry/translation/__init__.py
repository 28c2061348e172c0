"""Machine translation of labelled records, with projection of their spans."""
