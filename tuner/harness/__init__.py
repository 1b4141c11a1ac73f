"""Tensors, fills, the reference, checks and timing."""
