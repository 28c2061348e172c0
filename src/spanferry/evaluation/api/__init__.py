"""Entry points: score, check and agree."""
