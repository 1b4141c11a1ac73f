"""Activations. A member's value is the number that kernels switch on, so values never change."""

from enum import Enum


class Activation(Enum):
    NONE = 0
    ABS = 1
    CLIPPEDRELU = 2
    GELU = 3
    LEAKYRELU = 4
    RELU = 5
    SIGMOID = 6
    TANH = 7
    DGELU = 8
    GELUSCALING = 9
    SILU = 10
    SWISH = 11
    CLAMP = 12
    EXP = 13
    DRELU = 14

    def __str__(self) -> str:
        return self.name.lower()

    @property
    def is_piecewise_linear(self) -> bool:
        """Such a function is exact in integers."""
        return self.name in ("NONE", "ABS", "CLIPPEDRELU", "LEAKYRELU", "RELU", "CLAMP", "DRELU")


# What a kernel can switch between, by Tensile's `ActivationType`.
ACTIVATION_SETS: dict[str, tuple[Activation, ...]] = {
    "none": (Activation.NONE,),
    "hipblaslt_all": tuple(
        Activation[name] for name in ("NONE", "GELU", "RELU", "SIGMOID", "DGELU", "SILU", "CLAMP", "DRELU")
    ),
    "all": tuple(Activation),
}
