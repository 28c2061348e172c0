"""Running a function over the shards of a corpus: in-process, in worker processes or on Ray."""
