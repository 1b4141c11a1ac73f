"""Runs a campaign's measured kernels on the caller's arrays."""
