"""The kernels of `tuner.sparse`. They move codes, so one serves every type of a width and encoding."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from tuner.model.arguments import Struct, fields
from tuner.model.dtypes import DataType
from tuner.model.specs.base import KernelSpec

Job = Literal["prune", "check", "compress", "decompress"]
Encoding = Literal["integer", "float", "fnuz"]

_STRIDED = Struct("Strided", (*fields("pointer", "data"), *fields("i64", "batch row k")))


def encoding_of(dtype: DataType) -> Encoding:
    return "integer" if dtype.format is None else "fnuz" if dtype.format.specials == "fnuz" else "float"


@dataclass(frozen=True)
class SparseSpec(KernelSpec):
    tag = "sparse"
    template = "sparse/sparse.cpp.j2"
    # The elements that `PruneSparseMode` 1 to 6 keep; bit 0 is a group's first.
    PATTERNS: ClassVar = (0b0011, 0b0101, 0b0110, 0b1001, 0b1010, 0b1100)
    STRIP: ClassVar = -1  # the mode that keeps the largest
    SCRAMBLE: ClassVar = 0x9E3779B97F4A7C15  # an odd number near 2^64 / the golden ratio, for mode 0
    NO_FAULT: ClassVar = (1 << 63) - 1

    job: Job
    bits: int
    encoding: Encoding

    @property
    def symbol(self) -> str:
        return f"sparse_{self.job}"

    @property
    def arguments(self) -> Struct:
        matrices = fields(_STRIDED, "dense values metadata")
        sizes = fields("i64", "batch rows k")
        return Struct("Sparse", (*matrices, *fields("pointer", "faults"), *sizes, *fields("i32", "mode rows_fastest")))
