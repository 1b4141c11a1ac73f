"""The limits that a roofline draws. They are nominal figures, never measurements."""

from tuner.model.dtypes import DataType
from tuner.model.problem import Problem, ProblemType
from tuner.model.targets import Target
from tuner.model.tensors import tensors_of

# Dense multiply-adds a clock and compute unit, from the vendors' data sheets.
_CLASSES = ("16-bit", "int8", "8-bit float", "xf32", "f32", "f64")
_RATES = {
    "sm_80": (1024, 2048, 1024, 512, 64, 64),
    "sm_86": (512, 1024, 512, 256, 128, 2),
    "sm_89": (512, 1024, 1024, 256, 128, 2),
    "sm_90": (2048, 4096, 4096, 1024, 128, 128),
    "gfx90a": (512, 512, 512, 128, 128, 128),
    "gfx942": (1024, 2048, 2048, 512, 128, 128),
    "gfx950": (2048, 4096, 4096, 128, 128, 64),
}
_HOST_PIPES = 2


def _class(kind: ProblemType, target: Target) -> str:
    dtype = max(kind.a.value_type, kind.b.value_type, key=lambda one: one.bits)
    if dtype.is_narrow_float:  # the other encoding is widened to f16
        return "8-bit float" if dtype.format and (dtype.format.specials == "fnuz") == target.fnuz else "16-bit"
    named = {DataType.I8: "int8", DataType.XF32: "xf32", DataType.F64: "f64", DataType.C64: "f64"}
    return named.get(dtype, "16-bit" if dtype.bits == 16 else "f32")


def arithmetic_roof(kind: ProblemType, target: Target) -> tuple[str, float] | None:
    """What the roof is for, and its GFLOP/s. None for a target whose rates are not listed."""
    if target.dialect == "host":
        name = "f64" if _class(kind, target) == "f64" else "f32"
        rate = _HOST_PIPES * target.vector_bytes // (8 if name == "f64" else 4)
    elif target.name in _RATES:
        name = _class(kind, target)
        rate = _RATES[target.name][_CLASSES.index(name)]
    else:
        return None
    return name, 2 * rate * target.compute_units * target.clock_mhz / 1e3


def intensity(problem: Problem) -> float:
    """Flops for each byte, if every tensor but C moves once."""
    moved = sum(t.dtype.bytes(t.count) for name, t in tensors_of(problem).items() if name.partition(".")[0] != "c")
    return problem.flops / max(moved, 1)
