"""A resolved solution. Two with equal spec and launch values are the same candidate."""

from dataclasses import dataclass, field

from tuner.model.names import problem_type_name
from tuner.model.parameters import PARAMETERS, Value
from tuner.model.solution import Solution, is_bare_tile
from tuner.model.specs.base import GemmSpec


@dataclass(frozen=True)
class LaunchValues:
    """What a solution decides without changing its kernel."""

    splits: int = 1
    band: int = 1  # see tile_order in templates/common
    chiplets: int = 1
    chiplet_span: int = 0
    stagger: int = 0
    stagger_stride: int = 0  # in K tiles
    stagger_mapping: int = 0
    stream_k: int = 0
    persistent: int = 0
    early_prefetch: int = 0
    dependent: bool = True  # a programmatic dependent launch, where the target has them
    streaming: int = 0  # bits for A, B, C and D: first to leave the cache
    multiples: tuple[int, int, int] = (1, 1, 1)  # that M, N and K must be


# Parameters that the macro tile and the instruction in a name already spell.
_IN_THE_TILE = frozenset({"MatrixInstruction", "DepthU"})


def _spelled(value: Value) -> str:
    if isinstance(value, tuple):
        return "_".join(map(str, value))
    if isinstance(value, str):
        return _capitals(value) or value
    number = f"{value:.3f}".rstrip("0").rstrip(".") if isinstance(value, float) else str(int(value))
    return number.replace(".", "p").replace("-", "n")


def _capitals(word: str) -> str:
    return "".join(letter for letter in word if not letter.islower())


@dataclass(frozen=True)
class Candidate:
    spec: GemmSpec
    launch: LaunchValues
    solution: Solution = field(compare=False)  # as the config wrote it: the first permutation that gives this
    resolved: Solution = field(compare=False)  # what really runs: each parameter with an effect, none automatic

    @property
    def short_name(self) -> str:
        """Tensile's form, with the parameters that have an effect and are not at their default."""
        spec, values = self.spec, self.resolved.values
        parts = [f"MT{spec.tile_m}x{spec.tile_n}x{spec.depth}"]
        instruction = self.resolved.items("MatrixInstruction")
        if is_bare_tile(instruction):
            instruction = ()
        if instruction:
            parts.append(f"MI{instruction[0]}x{instruction[1]}x{instruction[3]}")
        parts.append("SN")
        named = {
            name: value
            for name, value in values.items()
            if name not in _IN_THE_TILE and value != PARAMETERS[name].default
        }
        if instruction:
            named |= {"MIWaveTile": instruction[5:7], "MIWaveGroup": instruction[7:9]}
        return "_".join(parts + [_capitals(name) + _spelled(named[name]) for name in sorted(named)])

    @property
    def name(self) -> str:
        return f"{problem_type_name(self.spec.type)}_{self.short_name}"
