"""Error reports on predictions and summaries of datasets, as results, HTML pages and plots."""

DEFAULT_SWAP_MENTIONS = 300  # the number of mentions sampled for the name-swap test
