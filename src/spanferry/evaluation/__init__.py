"""Scoring against gold, inter-annotator agreement, and validation of labelled files."""
