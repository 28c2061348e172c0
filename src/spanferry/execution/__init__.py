"""Threads, devices, shards, stages and caches."""
