"""hipBLASLt's names of types, and the keys of a Tensile `ProblemType` that a call's types come to."""

from tuner.config.findings import Section
from tuner.config.node import Node, did_you_mean, shortened
from tuner.config.type_names import type_named
from tuner.model.dtypes import DataType

T = DataType
BENCH_NAMES = {
    T.F32: "f32_r", T.F64: "f64_r", T.C32: "f32_c", T.C64: "f64_c", T.F16: "f16_r", T.BF16: "bf16_r", T.I8: "i8_r",
    T.I32: "i32_r", T.XF32: "xf32_r", T.E4M3: "f8_r", T.E5M2: "bf8_r", T.E4M3FNUZ: "f8_fnuz_r",
    T.E5M2FNUZ: "bf8_fnuz_r", T.E2M1: "f4_r", T.E2M3: "f6_r", T.E3M2: "bf6_r",
}  # fmt: skip
_CODES = {
    **{name: t.code for t, full in BENCH_NAMES.items() for name in (full, full.removesuffix("_r"))},
    **{t.numpy: str(t) if t in (T.E4M3, T.E5M2) else t.code for t in BENCH_NAMES if t.numpy and t is not T.XF32},
    **{"fp64": "D", "fp32": "S", "tf32": "X", "fp16": "H", "fp8": "F8", "fp6": "F6", "fp4": "F4"},
}
_UNSET = ("", "default", "invalid", "non-supported type", "non-supported")


def type_code(node: Node, what: str) -> str | None:
    """The word that a config would have. A plain `f8_r` stays `F8`, which leaves its encoding to the device."""
    word = node.text(what).lower().removeprefix("torch.")
    if word in _UNSET:
        return None
    if word not in _CODES and (word.isdigit() or type_named(word) is None):
        raise node.error(f"{what}: {shortened(word)} is not a type{did_you_mean(word, _CODES)}")
    return _CODES.get(word, word.upper())


def dtype_of(code: str) -> DataType:
    pair = type_named(code)
    return pair[0] if pair else T.F32


def _compute(node: Node) -> tuple[str, str | None, str | None]:
    """The compute type, and the multipliers' types that a name such as `c_f32_fast_bf16_r` adds."""
    word = node.text("compute_type").lower().removeprefix("c_").replace("_fast", "")
    first, *inputs = word.removesuffix("_r").replace("_fnuz", "n").replace("bf8", "b8").split("_")
    if word in _CODES or not inputs:
        return type_code(node.holding(word), "compute_type") or "S", None, None
    codes = [type_code(node.holding(part), "compute_type") for part in (first, inputs[0], inputs[-1])]
    return codes[0] or "S", codes[1], codes[2]


def code_at(keys: Section, name: str) -> str | None:
    return keys.get(name, None, lambda node: type_code(node, name))


def type_keys(keys: Section) -> dict[str, str]:
    precision = code_at(keys, "precision") or "H"
    a, b = (code_at(keys, f"{side}_type") or precision for side in "ab")
    c, d = code_at(keys, "c_type"), code_at(keys, "d_type")
    if c and d and c != d and keys.number("beta", 0):
        keys.findings.add(keys["c_type"].error("c_type and d_type must be the same, unless beta is 0"))
    dest = d or c or precision
    compute, forced_a, forced_b = keys.get("compute_type", None, _compute) or ("S", None, None)
    compute = "S" if compute == "H" else compute  # hipBLASLt falls back likewise
    reduced = "X" in (compute, a, b)
    a, b, dest, compute = ("S" if code == "X" else code for code in (a, b, dest, compute))

    narrow, wide = sorted((a, b), key=lambda code: dtype_of(code).bits)
    widened = wide if dtype_of(wide).bits > 8 and dtype_of(narrow) is not T.E2M1 else None
    multiplier_a = code_at(keys, "compute_input_typeA") or forced_a or widened or a
    multiplier_b = code_at(keys, "compute_input_typeB") or forced_b or widened or b
    first = dtype_of(multiplier_a)
    if first.bits > 32:
        compute = multiplier_a
    elif first.is_integer and (code_at(keys, "scale_type") == "S" or not dtype_of(dest).is_integer):
        compute = "S"
    elif dtype_of(dest) is T.I32 and not keys.has("compute_type"):
        compute = "I"

    found = _multiplier_keys(multiplier_a, multiplier_b)
    found |= {
        f"DataType{side}": code for side, code, own in (("A", a, multiplier_a), ("B", b, multiplier_b)) if code != own
    }
    found |= {"DestDataType": dest, "ComputeDataType": compute}
    found |= {"F32XdlMathOp": "X"} if reduced else {}
    return found | ({"HighPrecisionAccumulate": "True"} if first.bits < dtype_of(compute).bits else {})


def _multiplier_keys(a: str, b: str) -> dict[str, str]:
    if a == b:
        return {"DataType": a}
    mixed = a.removesuffix("N") + b
    if type_named(mixed) == (dtype_of(a), dtype_of(b)):
        return {"DataType": mixed}
    return {"DataType": a, "MacDataTypeA": a, "MacDataTypeB": b}


def default_bias_code(multiplier: str, dest: str) -> str:
    """hipBLASLt's rule."""
    if dtype_of(multiplier).is_narrow_float:
        return "B" if dest in ("S", "B") else "H"
    return "S" if dtype_of(dest).bits == 8 else dest
