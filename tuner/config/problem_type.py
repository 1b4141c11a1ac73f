"""A config's `ProblemType` mapping."""

from dataclasses import replace
from typing import Any

from tuner.config.document import Node, did_you_mean
from tuner.model.dtypes import DataType
from tuner.model.names import default_bias_types
from tuner.model.problem import Operand, ProblemType

T = DataType
_LONG_NAMES = {
    T.F32: "float single", T.F64: "double", T.C32: "complexfloat complexsingle", T.C64: "complexdouble",
    T.F16: "half", T.I8X4: "int8x4", T.I32: "int32", T.BF16: "bfloat16", T.I8: "int8", T.I64: "int64",
    T.XF32: "xfloat32", T.E4M3FNUZ: "float8_fnuz", T.E5M2FNUZ: "bfloat8_fnuz", T.E4M3: "float8", T.E5M2: "bfloat8",
    T.E2M3: "float6", T.E3M2: "bfloat6", T.E2M1: "float4",
}  # fmt: skip
_PAIRS = {
    "f8b8n float8bfloat8_fnuz 13": (T.E4M3FNUZ, T.E5M2FNUZ),
    "b8f8n bfloat8float8_fnuz 14": (T.E5M2FNUZ, T.E4M3FNUZ),
    "f8b8 float8bfloat8 17": (T.E4M3, T.E5M2),
    "b8f8 bfloat8float8 18": (T.E5M2, T.E4M3),
}
_SPELLINGS = {name: pair for names, pair in _PAIRS.items() for name in names.split()} | {
    name: (t, t) for t in DataType for name in (t.code.lower(), str(t.number), *_LONG_NAMES.get(t, "").split())
}
_AS_FNUZ = {T.E4M3: T.E4M3FNUZ, T.E5M2: T.E5M2FNUZ}


def read_types(node: Node, what: str, plain_f8_is_fnuz: bool) -> tuple[DataType, DataType]:
    """The types of A and of B; they differ only for a code such as F8B8."""
    word = node.text(what)
    if word.lower() not in _SPELLINGS:
        raise node.error(f"{what}: {word} is not a data type{did_you_mean(word, _SPELLINGS)}")
    a, b = _SPELLINGS[word.lower()]
    return (_AS_FNUZ.get(a, a), _AS_FNUZ.get(b, b)) if plain_f8_is_fnuz else (a, b)


class _Reader:
    def __init__(self, node: Node, plain_f8_is_fnuz: bool) -> None:
        self.keys = {name: item for name, item in node.mapping("a ProblemType").items() if item.value is not None}
        self.fnuz = plain_f8_is_fnuz

    def flag(self, name: str, default: bool = False) -> bool:
        return self.keys[name].boolean(name) if name in self.keys else default

    def integer(self, name: str, most: int) -> int:
        value = self.keys[name].integer(name, or_boolean=True) if name in self.keys else 0
        if not 0 <= value <= most:
            raise self.keys[name].error(f"{name} must be between 0 and {most}, not {value}")
        return value

    def word(self, name: str, *words: str) -> Any:
        value = self.keys[name].text(name).lower() if name in self.keys else words[0]
        if value not in words:
            raise self.keys[name].error(f"{name} must be one of {', '.join(map(repr, words))}, not {value!r}")
        return value

    def dtype(self, name: str, default: DataType, half: int = 0) -> DataType:
        return read_types(self.keys[name], name, self.fnuz)[half] if name in self.keys else default

    def operand(self, half: int, multiplier: DataType) -> Operand:
        side = "AB"[half]
        multiplier = self.dtype(f"MacDataType{side}", multiplier, half)
        reduced = multiplier is T.F32 and self.dtype("F32XdlMathOp", T.F32) is T.XF32
        return Operand(
            storage=self.dtype(f"DataType{side}", multiplier, half),
            multiplier=T.XF32 if reduced else multiplier,
            k_contiguous=not self.flag("TransposeB", True) if half else self.flag("TransposeA"),
            conjugate=self.flag(f"ComplexConjugate{side}"),
            scale_block=self.integer(f"MXBlock{side}", 32),
            scale_type=self.dtype(f"DataTypeMXS{side}", T.UE8M0),
            sparse=self.integer("Sparse", 2) == half + 1,
            swizzled=self.flag(f"SwizzleTensor{side}"),
        )


def read_problem_type(node: Node, plain_f8_is_fnuz: bool) -> ProblemType:
    read = _Reader(node, plain_f8_is_fnuz)
    read.word("OperationType", "gemm")
    if "DataType" not in read.keys:
        raise node.error("a ProblemType needs a DataType")
    a, b = read_types(read.keys["DataType"], "DataType", plain_f8_is_fnuz)
    dest = read.dtype("DestDataType", a)
    compute, high_precision = read.dtype("ComputeDataType", dest), read.flag("HighPrecisionAccumulate")
    if high_precision and a is dest is compute:
        compute = {T.F16: T.F32, T.BF16: T.F32, T.I8: T.I32}.get(a, compute)
    named = read.keys["ActivationType"].text("ActivationType").lower() if "ActivationType" in read.keys else ""
    activation_set = named if "Activation" in read.keys and named in ("all", "hipblaslt_all") else "none"
    gradient = read.flag("Gradient")
    has_e = activation_set != "none" and (gradient or read.flag("UseE"))
    strides = [
        [item.integer("a stride") for item in pair.items()]
        for pair in read.keys.get("SetConstStrideBias", Node(None, "")).items()
    ]
    kind = ProblemType(
        read.operand(0, a),
        read.operand(1, b),
        dest,
        compute,
        high_precision=high_precision,
        silent_high_precision=read.flag("SilentHighPrecisionAccumulate"),
        fast_accumulation=read.flag("FastAccumulation"),
        batched=read.flag("Batched"),
        pointer_batched=not read.flag("StridedBatched", True),
        grouped=read.flag("GroupedGemm"),
        use_beta=read.flag("UseBeta", True),
        bias=read.integer("UseBias", 3),
        bias_source=read.word("BiasSrc", "d", "a", "b") if gradient else "d",
        bias_per_batch=[2, -1] in strides,
        scale_ab=read.word("UseScaleAB", "", "scalar", "vector"),
        scale_cd=read.flag("UseScaleCD"),
        scale_alpha_vec=read.integer("UseScaleAlphaVec", 3),
        activation_set=activation_set,
        activation_no_guard=read.flag("ActivationNoGuard"),
        e_type=read.dtype("DataTypeE", dest) if has_e else None,
        gradient=gradient,
        amax_type=read.dtype("DataTypeAmaxD", compute) if read.flag("OutputAmaxD") else None,
        stochastic_rounding=read.flag("StochasticRounding"),
        user_arguments=read.flag("SupportUserArgs", True),
    )
    if not kind.bias:
        return kind
    listed = {
        read_types(item, "BiasDataTypeList", plain_f8_is_fnuz)[0]
        for item in read.keys.get("BiasDataTypeList", Node(None, "")).items()
    }
    return replace(kind, bias_types=tuple(sorted(listed, key=lambda t: t.number)) or default_bias_types(kind))
