"""A job on memory, as the host's code and the device's kernels both take it."""

from dataclasses import dataclass

from tuner.model.specs.sparse import SparseSpec


@dataclass(frozen=True)
class Strided:
    """A batch x rows x K array. Strides count elements."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True)
class Work:
    """Doing it gives the number of the first faulty group of four, with K padded to a multiple of 8, or None."""

    spec: SparseSpec
    matrices: dict[str, Strided]  # `dense`, and as the job needs `values` (also the pruned output) and `metadata`
    mode: int = SparseSpec.STRIP
