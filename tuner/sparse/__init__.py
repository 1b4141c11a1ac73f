"""2:4 sparsity on NumPy, PyTorch and CuPy arrays, in hipSPARSELt's format.

An array is a vector, a matrix or a batch of matrices, with any strides. `axis` is K: one of the last two.
Arrays on a GPU are worked on there, on the caller's stream.
"""

from tuner.sparse.api import check, compress, decompress, prune

__all__ = ["check", "compress", "decompress", "prune"]
