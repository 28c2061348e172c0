"""The lexicon (mapping dictionary): its entries, its table file, and form matching in text."""
