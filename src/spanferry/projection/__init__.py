"""Projection of spans and events from a source record onto its translation."""
