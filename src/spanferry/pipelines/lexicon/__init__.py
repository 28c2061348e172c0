"""Lexicon building from parallel text."""
