"""What a caller asks of `matmul`, and what is wrong with it whatever the library holds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from tuner.library.arrays import View
from tuner.model.activations import Activation
from tuner.model.dtypes import DataType
from tuner.model.errors import InputError

ARRAYS = (
    "a", "b", "out", "c", "bias", "scale_a", "scale_b", "scale_c", "scale_d", "scale_alpha", "metadata",
    "block_scales_a", "block_scales_b", "aux", "amax",
)  # fmt: skip
MATRICES = ("a", "b", "out", "c", "aux")
_BLOCK_SCALES = ("block_scales_a", "block_scales_b")
TENSOR_NAMES = {"out": "d", "aux": "e", "amax": "amax_d"}
_LARGEST_EXTENT = (1 << 31) - 1


class Mismatch(Exception):
    """A problem type does not take the call. Of several, the one with the highest `progress` is the most telling."""

    def __init__(self, progress: int, reason: str) -> None:
        super().__init__(reason)
        self.progress = progress


@dataclass(frozen=True)
class Request:
    views: Mapping[str, View]  # those of ARRAYS that were given
    activation: Activation = Activation.NONE
    dest: DataType | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The result's."""
        a, b = self.views["a"].shape, self.views["b"].shape
        packed = "metadata" in self.views or self.views["a"].raw or self.views["b"].raw
        if len(a) < 2 or len(b) < 2 or (a[-1] != b[-2] and not packed):
            raise InputError(f"a of shape {a} and b of shape {b} cannot be multiplied as matrices")
        batch = max(a[:-2], b[:-2], key=lambda lead: (math.prod(lead) != 1, len(lead)))
        if any(math.prod(lead) != 1 and lead != batch for lead in (a[:-2], b[:-2])):
            raise InputError(f"the batches of a {a} and b {b} must be equal, or one of them a single matrix")
        return *(1,) * (max(len(a), len(b)) - 2 - len(batch)), *batch, a[-2], b[-1]

    def check(self) -> None:
        shape = self.shape
        if max(*shape, math.prod(shape[:-1]), self.views["a"].shape[-1]) > _LARGEST_EXTENT:
            raise InputError(f"extents must be below 2**31, and the result's are {shape}")
        for name, view in self.views.items():
            if name in MATRICES[2:] and view.shape != shape:
                raise InputError(f"{name} has the shape {view.shape}, and the result has {shape}")
            if name in TENSOR_NAMES and not view.writable:
                raise InputError(f"{name} is read-only")
            if name in _BLOCK_SCALES and len(view.shape) < 2:
                raise InputError(f"{name} must be a matrix, and has the shape {view.shape}")
            if name not in (*MATRICES, *_BLOCK_SCALES) and not view.contiguous:
                raise InputError(f"{name} must be contiguous")
            if name not in ("a", "b") and view.conjugate:
                raise InputError(f"{name} is a conjugated view; resolve it first")
