"""Taggers: inference with third-party and trained models, and training (which needs torch)."""
