"""Entry points: apply, import and export a lexicon."""
