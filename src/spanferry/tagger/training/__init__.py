"""Tagger training, which requires torch."""
