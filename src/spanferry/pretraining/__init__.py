"""Adapting an encoder to a language: masked language modelling, and tuning for alignment."""
