"""The tensors that a problem reads and writes. The planner, the harness and the library all size them from here."""

from dataclasses import dataclass

from tuner.model.dtypes import DataType
from tuner.model.problem import SIDES, Problem, Side


@dataclass(frozen=True)
class Tensor:
    """`batch` column-major matrices. Extents and strides count elements."""

    dtype: DataType
    rows: int
    columns: int = 1
    batch: int = 1
    ld: int = 0
    stride: int = 0
    output: bool = False

    @property
    def count(self) -> int:
        return self.rows * self.columns * self.batch

    @property
    def bytes(self) -> int:
        """From the first element to the last."""
        if not self.count:
            return 0
        return self.dtype.bytes((self.batch - 1) * self.stride + (self.columns - 1) * self.ld + self.rows)


def matrix(
    dtype: DataType, rows: int, columns: int, batch: int, ld: int = 0, stride: int | None = None, output: bool = False
) -> Tensor:
    ld = max(ld, rows)
    return Tensor(dtype, rows, columns, batch, ld, ld * columns if stride is None else stride, output)


def _operand(problem: Problem, side: Side) -> Tensor:
    size, operand = problem.size, problem.type.operand(side)
    rows, columns = (size.k, size.rows(side)) if operand.k_contiguous else (size.rows(side), size.k)
    ld, stride = (size.lda, size.stride_a) if side == "a" else (size.ldb, size.stride_b)
    return matrix(operand.storage, rows, columns, size.batch, ld, stride)


def tensors_of(problem: Problem) -> dict[str, Tensor]:
    """By the names that launch plans use."""
    kind, size = problem.type, problem.size
    found: dict[str, Tensor] = {side: _operand(problem, side) for side in SIDES}
    found["d"] = matrix(kind.dest, size.m, size.n, size.batch, size.ldd, size.stride_d, output=True)
    if kind.use_beta:
        found["c"] = matrix(kind.dest, size.m, size.n, size.batch, size.ldc, size.stride_c)
    if kind.adds_bias:
        length = size.n if problem.along_n(kind.bias) else size.m
        stride = length if kind.bias_per_batch else 0
        found["bias"] = matrix(problem.bias_type or kind.compute, length, 1, size.batch, stride=stride)
    if kind.scale_ab:
        for side in SIDES:
            found[f"scale_{side}"] = Tensor(kind.compute, size.rows(side) if kind.scale_ab == "vector" else 1)
    if kind.scale_cd:
        found["scale_c"] = found["scale_d"] = Tensor(kind.compute, 1)
    if kind.scale_alpha_vec:
        found["scale_alpha"] = Tensor(kind.compute, size.n if problem.along_n(kind.scale_alpha_vec) else size.m)
    return found
