"""Simulated reviews, in which gold annotations supply the answers."""
