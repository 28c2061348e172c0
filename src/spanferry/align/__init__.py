"""Word alignment, and detection of sentence pairs that are not translations."""
