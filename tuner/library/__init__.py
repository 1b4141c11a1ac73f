"""Tuned kernels, run on the caller's arrays."""
