"""One strategy class for each projection method."""
