"""What the planner, the compilers and the devices pass between them."""

from dataclasses import dataclass

from tuner.model.arguments import Struct
from tuner.model.dtypes import DataType


@dataclass(frozen=True)
class Binary:
    """One compiled kernel, with all that a launch needs to know of it."""

    key: str  # of its source, compiler and flags
    symbol: str
    arguments: Struct
    image: bytes


@dataclass(frozen=True)
class Geometry:
    """Grids and clusters have one dimension."""

    blocks: int
    threads: int
    lds_bytes: int = 0
    cluster: int = 1
    dependent: bool = True  # a programmatic dependent launch, where the target has them; False launches as PyTorch does
    default_carveout: bool = False  # leaves L1's share to the driver, as another library's kernel does


@dataclass(frozen=True)
class TensorMap:
    """What TMA needs to know of a batch of matrices, but for its address. The contiguous axis comes first."""

    dtype: DataType
    extents: tuple[int, int, int]
    strides: tuple[int, int]  # bytes
    box: tuple[int, int]
    swizzle: int  # bytes; 0 for none
