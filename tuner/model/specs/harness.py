"""The harness's kernels. They take types at run time, so each is built once for a target."""

from dataclasses import dataclass
from typing import ClassVar

from tuner.model.arguments import Struct, fields
from tuner.model.specs.base import KernelSpec

VIEW = Struct(
    "View",
    (
        *fields("pointer", "data"),
        *fields("i64", "ld stride"),
        *fields("f64", "largest"),
        *fields("i32", "rows columns batch kind bits mantissa_bits bias"),
    ),
)

_ARGUMENTS = {
    "fill": (*fields(VIEW, "out"), *fields("f64", "low high"), *fields("i64", "seed"), *fields("i32", "pattern")),
    "decode": (
        *fields(VIEW, "operand"),
        *fields("pointer", "out"),
        *fields("i64", "padded_rows"),
        *fields("i32", "k_contiguous"),
    ),
    "product": (
        *fields("pointer", "a b expected bound"),
        *fields("i64", "padded_m padded_n"),
        *fields("i32", "m n k batch"),
    ),
    "expect": (
        *fields(VIEW, "c d bias scale_a scale_b scale_c scale_d scale_alpha"),
        *fields("pointer", "expected bound"),
        *fields("f64", "alpha beta activation_a activation_b steepest_slope activation_floor"),
        *fields("i32", "activation bias_along_n scale_alpha_along_n"),
    ),
    "compare": (
        *fields(VIEW, "found"),
        *fields("pointer", "expected bound tallies guard_before guard_after"),
        *fields("f64", "element_tolerance typical_share"),
        *fields("i64", "guard_bytes"),
    ),
    "fold": (*fields("pointer", "tallies"), *fields("i64", "count kept")),
}


@dataclass(frozen=True)
class HarnessSpec(KernelSpec):
    tag = "harness"

    KINDS: ClassVar = ("ieee", "top_nan", "fnuz", "finite", "integer")
    PATTERNS: ClassVar = (
        *("constant", "integers", "uniform", "normal", "serial", "row", "column", "identity"),
        *("sin", "cos", "abs_sin", "abs_cos", "finite_codes"),
    )
    TALLY: ClassVar = (
        *("error_squares", "expected_squares", "excess_squares", "typical_squares", "wrong", "guards_hit"),
        *("first_wrong", "first_expected", "first_found"),
    )
    PATCH: ClassVar = 4  # a thread of the reference product computes this many rows and columns
    ROW_PADDING: ClassVar = 64

    job: str

    @property
    def template(self) -> str:  # type: ignore[override]
        return f"support/harness/{self.job}.cpp.j2"

    @property
    def symbol(self) -> str:
        return f"harness_{self.job}"

    @property
    def arguments(self) -> Struct:
        return Struct(self.job.capitalize(), _ARGUMENTS[self.job])


HARNESS_SPECS = tuple(HarnessSpec(job) for job in _ARGUMENTS)
