"""The lexicon's table file: its schema, parsing, merging and writing."""
