"""The `gemv` family: dot products with no matrix unit, for a few columns."""
