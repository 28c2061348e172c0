"""Entry points: serve, export and simulate a review."""
