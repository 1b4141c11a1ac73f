"""Benchmarks: every target is a ratio to a peer in the same run."""
