"""Commands that combine several packages: `build`, `lexicon build` and `experiment`."""
