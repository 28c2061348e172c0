"""Tokens, offsets and matching keys."""
