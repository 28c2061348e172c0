"""Entry points: convert and split."""
