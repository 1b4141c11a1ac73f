"""Names of problem types, in Tensile 5's spelling."""

from tuner.model.dtypes import DataType
from tuner.model.problem import ALONG_EITHER, ALONG_N, SIDES, Operand, ProblemType


def mac_type(operand: Operand) -> DataType:
    """Tensile calls an xf32 product a float one with another math operation."""
    return DataType.F32 if operand.multiplier is DataType.XF32 else operand.multiplier


def default_bias_types(kind: ProblemType) -> tuple[DataType, ...]:
    found = {mac_type(kind.a), kind.compute, kind.dest}
    return tuple(sorted((t for t in found if t is not DataType.I8), key=lambda t: t.number))


def _indices(kind: ProblemType) -> list[str]:
    k, batch = ("l", "k") if kind.batched else ("k", "")
    parts = [f"Cij{batch}"]
    for letter, free, operand in (("A", "i", kind.a), ("B", "j", kind.b)):
        parts.append(letter + (k + free if operand.k_contiguous else free + k) + batch)
        parts += ["C"] * operand.conjugate
    return parts


def _types(kind: ProblemType) -> list[str]:
    a, b = mac_type(kind.a), mac_type(kind.b)
    parts = []
    if (kind.a.storage, kind.b.storage) != (a, b):
        parts.append(kind.a.storage.code + kind.b.storage.code)
    plain = kind.dest is kind.compute and kind.dest in (a, DataType.I32) and a is not DataType.I8
    # Tensile's table of widening combinations misses these, so their names go without the two letters.
    plain |= (a, kind.dest, kind.compute) == (DataType.I8, DataType.I8, DataType.I32)
    plain |= a in (DataType.E5M2, DataType.E5M2FNUZ) and b.bits == 8 and kind.dest is DataType.BF16
    parts.append((a.code if a is b else a.code + b.code) + ("" if plain else kind.dest.code + kind.compute.code))
    parts += ["MX"] * (kind.a.multiplier is DataType.XF32)
    for side in SIDES:
        operand = kind.operand(side)
        parts += [f"MX{side.upper()}{operand.scale_type.code}B{operand.scale_block}"] * bool(operand.scale_block)
    return parts + [f"ST{side.upper()}" for side in SIDES if kind.operand(side).swizzled]


def _epilogue(kind: ProblemType) -> list[str]:
    parts = ["B" * kind.use_beta + "H" * (kind.high_precision and not kind.silent_high_precision)]
    if kind.bias:
        parts.append("Bias")
        if kind.bias_types != default_bias_types(kind):
            parts.append("".join(t.code for t in kind.bias_types))
        parts += [kind.bias_source.upper()] * kind.gradient
    parts.append({ALONG_N: "FDN", ALONG_EITHER: "FDMN"}.get(max(kind.bias, kind.scale_alpha_vec), ""))
    if kind.e_type:
        parts.append(("Grad" if kind.gradient else "Aux") + kind.e_type.code)
    parts += ["AmaxD"] * bool(kind.amax_type)
    parts += [f"SP{side.upper()}ML0" for side in SIDES if kind.operand(side).sparse]
    parts.append("GG" if kind.grouped else "GB" if kind.pointer_batched else "")
    if kind.activation_set != "none":
        parts += ["A" if kind.activation_set == "all" else "HA", (kind.activation_type or kind.compute).code]
        parts += ["NG"] * kind.activation_no_guard
    parts.append({"": "", "scalar": "SAB", "vector": "SABV"}[kind.scale_ab])
    parts += ["SCD"] * kind.scale_cd + ["SAV"] * bool(kind.scale_alpha_vec) + ["FA"] * kind.fast_accumulation
    return parts + ["UserArgs"] * kind.user_arguments


def problem_type_name(kind: ProblemType) -> str:
    return "_".join(part for part in _indices(kind) + _types(kind) + _epilogue(kind) if part)
