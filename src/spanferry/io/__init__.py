"""Input files and atomic output."""
