"""The `build` command, which creates a dataset and a tagger from parallel text."""
