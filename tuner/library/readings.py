"""The ways in which `a @ b` on the caller's arrays can be read as a column-major problem of some type.

A row-major result is the column-major product of the transposes, so `b` is then Tensile's A and `a` its B.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from tuner.library.arrays import View, packed_strides
from tuner.library.packed import as_stored, may_hold
from tuner.model.activations import Activation
from tuner.model.dtypes import DataType
from tuner.model.errors import InputError
from tuner.model.integers import ceil_div
from tuner.model.problem import ALONG_EITHER, ALONG_M, ALONG_N, SIDES, Problem, ProblemType, Size
from tuner.model.tensors import tensors_of

ARRAYS = (
    "a", "b", "out", "c", "bias", "scale_a", "scale_b", "scale_c", "scale_d", "scale_alpha", "metadata",
    "block_scales_a", "block_scales_b", "aux", "amax",
)  # fmt: skip
_MATRICES = ("a", "b", "out", "c", "aux")
_BLOCK_SCALES = ("block_scales_a", "block_scales_b")
_TENSOR_NAMES = {"out": "d", "aux": "e", "amax": "amax_d"}
_SWAPPED_NAMES = _TENSOR_NAMES | {
    f"{stem}{one}": f"{stem}{other}" for stem in ("", "scale_", "block_scales_") for one, other in ("ab", "ba")
}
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
            if name in _MATRICES[2:] and view.shape != shape:
                raise InputError(f"{name} has the shape {view.shape}, and the result has {shape}")
            if name in _TENSOR_NAMES and not view.writable:
                raise InputError(f"{name} is read-only")
            if name in _BLOCK_SCALES and len(view.shape) < 2:
                raise InputError(f"{name} must be a matrix, and has the shape {view.shape}")
            if name not in (*_MATRICES, *_BLOCK_SCALES) and not view.contiguous:
                raise InputError(f"{name} must be contiguous")
            if name not in ("a", "b") and view.conjugate:
                raise InputError(f"{name} is a conjugated view; resolve it first")


@dataclass(frozen=True)
class Reading:
    problem: Problem
    arrays: Mapping[str, str]  # the caller's name of each of the problem's tensors that was given
    result: View
    unused: int  # features of the type that the call leaves neutral


@dataclass(frozen=True)
class _Matrix:
    rows: int
    columns: int
    row_step: int
    column_step: int
    batch: int
    batch_step: int

    def transposed(self) -> "_Matrix":
        return _Matrix(self.columns, self.rows, self.column_step, self.row_step, self.batch, self.batch_step)

    def leading(self) -> int | None:
        """Its leading dimension, if it is column-major. An axis of one element has any stride."""
        if self.rows * self.columns * self.batch == 0:
            return self.rows
        if self.rows > 1 and self.row_step != 1:
            return None
        return self.rows if self.columns == 1 else self.column_step if self.column_step >= self.rows else None


def _one_axis(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, int] | None:
    """Several axes as one extent and stride, if they are evenly spaced."""
    axes = [(extent, stride) for extent, stride in zip(shape, strides, strict=True) if extent != 1]
    even = all(outer == extent * stride for (_, outer), (extent, stride) in pairwise(axes))
    return (math.prod(shape), axes[-1][1] if axes else 0) if even or not math.prod(shape) else None


def _matrix(name: str, view: View, folded: bool) -> _Matrix:
    """`folded` makes the batches more rows of one matrix."""
    split = -1 if folded else -2
    outer = _one_axis(view.shape[:split], view.strides[:split])
    if outer is None or (outer[0] and outer[1] < 0):
        raise Mismatch(-folded, f"{name}'s batches are not evenly spaced: its strides are {view.strides}")
    if folded:
        return _Matrix(outer[0], view.shape[-1], outer[1], view.strides[-1], 1, 0)
    return _Matrix(view.shape[-2], view.shape[-1], view.strides[-2], view.strides[-1], *outer)


def unserved_feature(kind: ProblemType) -> str | None:
    """What `matmul` has no argument for."""
    operands = (kind.a, kind.b)
    features = {
        "a grouped GEMM": kind.grouped,
        "batches given as arrays of pointers": kind.pointer_batched,
        "a gradient epilogue": kind.gradient,
        "a swizzled operand": any(operand.swizzled for operand in operands),
        "shuffled block scales": any(operand.shuffled_scales for operand in operands),
    }
    return next((name for name, present in features.items() if present), None)


def _size(kind: ProblemType, matrices: Mapping[str, _Matrix], arrays: Mapping[str, str]) -> Size:
    a, b, d = (matrices[name] for name in "abd")
    stored = dict(matrices, a=a.transposed() if kind.a.k_contiguous else a)
    stored["b"] = b if kind.b.k_contiguous else b.transposed()
    stored.setdefault("c", d)
    sparse = next((side for side in SIDES if kind.operand(side).sparse), None)
    k, other_k = (b.rows, a.columns) if sparse == "a" else (a.columns, b.rows)
    if bool(sparse) != ("metadata" in arrays):
        raise Mismatch(2, f"{arrays[sparse]} must be compressed, with its metadata" if sparse else "it is dense")
    if sparse and other_k != 4 * ceil_div(k, 8):
        raise Mismatch(2, f"{arrays[sparse]} must be compressed to {4 * ceil_div(k, 8)} along K, and has {other_k}")
    layout: dict[str, int] = {}
    for name, matrix in stored.items():
        if (leading := matrix.leading()) is None:
            raise Mismatch(2, f"{arrays[name]} is not laid out as it needs")
        layout[f"ld{name}"] = leading
        if name == sparse and (leading != matrix.rows or matrix.batch_step not in (0, leading * matrix.columns)):
            raise Mismatch(2, f"{arrays[name]}, the compressed operand, must be packed")
        if d.batch > 1 and (step := matrix.batch_step * (matrix.batch > 1)) != leading * matrix.columns:
            if name in "de" and step < matrix.rows:
                raise InputError(f"the batches of {arrays[name]} overlap")
            layout[f"stride_{name}"] = step
    if d.batch > 1 and not kind.batched:
        raise Mismatch(3, "it takes no batches")
    return Size(d.rows, d.columns, d.batch, k, **layout)


def _factor_dim(kind: ProblemType, request: Request, swapped: bool) -> int:
    """A vector broadcasts against the result: one of shape (N,) runs along its columns, and (M, 1) along its rows."""
    allowed = {0, 1}
    for name, mode in (("bias", kind.bias), ("scale_alpha", kind.scale_alpha_vec)):
        if not (mode and name in request.views):
            continue
        rows, columns = (1, 1, *request.views[name].shape)[-2:]
        along = {int(not swapped)} if rows == 1 and columns == request.shape[-1] else set()
        along |= {int(swapped)} if columns == 1 and rows == request.shape[-2] else set()
        allowed &= along & {ALONG_M: {0}, ALONG_N: {1}, ALONG_EITHER: {0, 1}}[mode]
        if not allowed:
            m, n = request.shape[-2:]
            wanted = {ALONG_EITHER: f"({n},) or ({m}, 1)", ALONG_M if swapped else ALONG_N: f"({n},)"}
            raise Mismatch(4, f"{name} must have the shape {wanted.get(mode, f'({m}, 1)')}")
    return min(allowed) if ALONG_EITHER in (kind.bias, kind.scale_alpha_vec) else 0


def _check_operands(kind: ProblemType, request: Request, arrays: Mapping[str, str]) -> None:
    for operand, name in ((kind.a, arrays["a"]), (kind.b, arrays["b"])):
        view = request.views[name]
        if not may_hold(view, operand.storage) or operand.conjugate != view.conjugate:
            wanted = "conjugated " * operand.conjugate + "packed " * (operand.storage.bits < 8) + str(operand.storage)
            raise Mismatch(0, f"{name} must be {wanted}, not {view.type_name}")
    if request.dest not in (None, kind.dest):
        raise Mismatch(1, f"its result is {kind.dest}, not {request.dest}; give out_dtype")


def _check_block_scales(problem: Problem, views: Mapping[str, View], arrays: Mapping[str, str], folded: bool) -> None:
    """They have their operand's axes and order, with one item for each block along K, and no gaps."""
    tensors = tensors_of(problem)
    for side in (side for side in SIDES if problem.type.operand(side).scale_block):
        name, wanted = f"block_scales_{arrays[side]}", tensors[f"block_scales_{side}"]
        if name not in views:
            raise Mismatch(3, f"it needs {name}")
        given = _matrix(name, views[name], folded and arrays[side] == "a")
        given = given.transposed() if problem.type.operand(side).k_contiguous == (arrays[side] == "a") else given
        found = (given.rows, given.columns, given.leading(), given.batch_step * (given.batch > 1))
        needed = (wanted.rows, wanted.columns, wanted.ld, wanted.stride * (wanted.batch > 1))
        if found != needed or given.batch not in (1, wanted.batch):
            block = problem.type.operand(side).scale_block
            raise Mismatch(
                5, f"{name} must be packed in {arrays[side]}'s order, with one item for each {block} along K"
            )


def _read(kind: ProblemType, request: Request, swapped: bool, folded: bool) -> Reading:
    shape, names = request.shape, _SWAPPED_NAMES if swapped else _TENSOR_NAMES
    arrays = {names.get(name, name): name for name in (*request.views, "out")}
    _check_operands(kind, request, arrays)
    if (views := as_stored(request.views, kind, arrays)) is None:
        raise Mismatch(2, "a 4-bit or 6-bit operand must be packed along K, and as long as the other")
    result = views.get("out") or View(shape, packed_strides(shape, not swapped), kind.dest, views["a"].device)
    matrices = {}
    for tensor, name in arrays.items():
        if name in _MATRICES:
            matrix = _matrix(name, result if name == "out" else views[name], folded and name != "b")
            matrices[tensor] = matrix.transposed() if swapped else matrix
    size = _size(kind, matrices, arrays)
    bias_type = views["bias"].dtype if "bias" in views and views["bias"].dtype in kind.bias_types else None
    problem = Problem(kind, size, bias_type, request.activation, _factor_dim(kind, request, swapped))
    tensors = tensors_of(problem)
    _check_block_scales(problem, views, arrays, folded)
    for tensor, name in arrays.items():
        view, wanted = views.get(name, result), tensors.get(tensor)
        if wanted is None:
            raise Mismatch(3, f"it takes no {name}")
        if view.dtype is not wanted.dtype:
            types = " or ".join(map(str, kind.bias_types if name == "bias" else [wanted.dtype]))
            raise Mismatch(5, f"{name} must be {types}, not {view.dtype}")
        if name not in _MATRICES and wanted.count and view.dtype.bytes(view.count) != wanted.bytes:
            raise Mismatch(5, f"{name} must have {wanted.bytes // view.dtype.bytes()} elements, not {view.count}")
    if request.activation not in kind.activations:
        raise Mismatch(5, f"it has no {request.activation} activation")
    if "e" in tensors and "e" not in arrays:
        raise Mismatch(5, "it writes the values before the activation, so it needs aux")
    idle_activation = kind.activation_set != "none" and request.activation is Activation.NONE
    if kind.bias and not bias_type:
        problem = replace(problem, bias_type=tensors["bias"].dtype)
    return Reading(problem, arrays, result, len(tensors.keys() - arrays.keys() - {"c"}) + idle_activation)


def readings(kind: ProblemType, request: Request) -> Iterator[Reading | Mismatch]:
    """In order of preference: a row-major result first, and one tall matrix before a batch of short ones."""
    if feature := unserved_feature(kind):
        yield Mismatch(0, f"matmul does not take {feature}")
        return
    one_b = math.prod(request.views["b"].shape[:-2]) == 1 and math.prod(request.shape[:-2]) > 1
    for swapped in (True, False):
        for folded in (True, False) if one_b else (False,):
            try:
                yield _read(kind, request, swapped, folded)
            except Mismatch as mismatch:
                yield mismatch


def layout_words(kind: ProblemType) -> str:
    """What the type takes where the result is row-major."""
    a, b = (
        "row-major" if row_major else "column-major" for row_major in (kind.b.k_contiguous, not kind.a.k_contiguous)
    )
    return f"{a} {kind.b.storage} @ {b} {kind.a.storage} -> {kind.dest}"
