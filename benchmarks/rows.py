"""A suite file: one GEMM a row, in Tensile's column-major terms.

`n` may be `first:last:step`, for a grouped GEMM. The optional column `form` is `sparse` (2:4 in A), `mx` (a scale
for each 32 of A), `every-code` (A and B hold every finite code) or a kernel family's name (only it competes).
"""

import csv
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.config.type_names import AS_FNUZ
from tuner.families.registry import FAMILIES
from tuner.model.activations import Activation
from tuner.model.dtypes import DataType
from tuner.model.errors import InputError
from tuner.model.problem import Operand, Problem, ProblemType, Size
from tuner.model.settings import Fills, Settings, Timing
from tuner.model.targets import Target

# Over 256 MiB, an evict-first load still finds a tenth of an operand in a 50 MiB cache on its next turn.
ROTATING_BYTES = 1 << 30
FAMILY_FORMS = {family.name: family for family in FAMILIES}
_TYPES = {dtype.code.upper(): dtype for dtype in DataType}
_ACTIVATIONS = {str(activation): activation for activation in Activation}


@dataclass(frozen=True)
class Row:
    name: str
    problem: Problem
    beta: float
    form: str = ""
    suite: str = ""

    @property
    def settings(self) -> Settings:
        """Standard-normal data, rotated over more than the cache."""
        operands = "finite_codes" if self.form == "every-code" else "norm_dist"
        fills = Fills(operands, operands, "norm_dist", bias="norm_dist", alpha_value=1, beta_value=self.beta)
        return Settings(fills, Timing(rotating_bytes=ROTATING_BYTES))


def _operand(multiplier: DataType, k_contiguous: bool) -> Operand:
    return Operand(DataType.F32 if multiplier is DataType.XF32 else multiplier, multiplier, k_contiguous)


def _row(cells: Mapping[str, str], suite: str) -> Row:
    if (form := cells.get("form", "")) not in ("", "sparse", "mx", "every-code", *FAMILY_FORMS):
        raise ValueError(repr(form))
    a, b, d = (_TYPES[cells[name].upper()] for name in "abd")
    trans_a, trans_b = ({"N": False, "T": True}[letter] for letter in cells["trans"].upper())
    parts = set(cells["epilogue"].lower().split("+"))
    activation = next((_ACTIVATIONS[part] for part in parts - {"scale", "bias", "none"}), Activation.NONE)
    bias_type = (DataType.BF16 if d is DataType.F32 else d) if "bias" in parts else None
    problem_type = ProblemType(
        replace(_operand(a, trans_a), sparse=form == "sparse", scale_block=32 * (form == "mx")),
        _operand(b, not trans_b),
        d,
        d if d in (DataType.F64, DataType.I32) else DataType.F32,
        high_precision=a.bits < 32,
        grouped=":" in cells["n"],
        use_beta=float(cells["beta"]) != 0,
        bias=int("bias" in parts),
        bias_types=(bias_type,) if bias_type else (),
        scale_ab="scalar" if "scale" in parts else "",
        activation_set="none" if activation is Activation.NONE else "hipblaslt_all",
    )
    m, batch, k = (int(cells[name]) for name in ("m", "batch", "k"))
    first, last, step = map(int, cells["n"].split(":") if problem_type.grouped else (cells["n"], cells["n"], "1"))
    sizes = tuple(Size(m, n, batch, k) for n in range(first, last + 1, step))
    problem = Problem(problem_type, sizes[0], bias_type, activation, members=sizes if problem_type.grouped else ())
    return Row(cells["name"], problem, float(cells["beta"]), form, suite)


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8-sig", newline="") as stream:
        reader, rows = csv.DictReader(stream, restval=""), []
        for cells in reader:
            try:
                rows.append(_row({name: str(text).strip() for name, text in cells.items()}, path.name))
            except (LookupError, ValueError) as error:
                raise InputError(f"{path}:{reader.line_num}: missing column or unknown value {error}") from None
    return rows


def in_native_fp8(row: Row, target: Target) -> Row:
    """On gfx942, whose instructions and hipBLASLt take only FNUZ, a row's OCP 8-bit floats become FNUZ."""
    if not target.fnuz:
        return row

    def native(operand: Operand) -> Operand:
        dtype = AS_FNUZ.get(operand.storage)
        return replace(operand, storage=dtype, multiplier=dtype) if dtype else operand

    problem_type = row.problem.type
    dest = AS_FNUZ.get(problem_type.dest, problem_type.dest)
    problem_type = replace(problem_type, a=native(problem_type.a), b=native(problem_type.b), dest=dest)
    return replace(row, problem=replace(row.problem, type=problem_type))
