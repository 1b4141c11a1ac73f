"""What every family's planner starts from."""

from dataclasses import dataclass, field

from tuner.model.candidate import LaunchValues
from tuner.model.integers import ceil_div, round_up
from tuner.model.problem import Problem
from tuner.model.settings import Limits
from tuner.model.specs.base import GemmSpec
from tuner.model.specs.support import PARTIAL_ROWS, ReduceSpec
from tuner.model.targets import Target
from tuner.model.tensors import tensors_of
from tuner.runtime.plan import Argument, Inapplicable, Pointer, ScalarOf, Step, Workspace, flat_geometry

_MATRICES = ("a", "b", "c", "d", "e", "bias", "block_scales_a", "block_scales_b", "metadata")


@dataclass
class GemmCall:
    """A plan in the making. A family's planner returns its steps, and notes here what else they need."""

    spec: GemmSpec
    launch: LaunchValues
    problem: Problem
    target: Target
    limits: Limits
    workspace: Workspace = field(default_factory=Workspace)
    flag_bytes: int = 0
    alignment: int = 1

    def __post_init__(self) -> None:
        self.tensors = tensors_of(self.problem)
        size = self.problem.size
        self.tiles_m, self.tiles_n = ceil_div(size.m, self.spec.tile_m), ceil_div(size.n, self.spec.tile_n)
        self.tiles = self.tiles_m * self.tiles_n * size.batch
        self.arguments = self._arguments()

    @property
    def compute_units(self) -> int:
        return min(self.limits.compute_units or self.target.compute_units, self.target.compute_units)

    def _arguments(self) -> dict[str, Argument]:
        problem, launch, size = self.problem, self.launch, self.problem.size
        found: dict[str, Argument] = {
            name: ScalarOf(name) for name in ("alpha", "beta", "activation_a", "activation_b", "seed")
        }
        for name, tensor in self.tensors.items():
            if name in _MATRICES:
                found |= {f"{name}.data": Pointer(name), f"{name}.ld": tensor.ld, f"{name}.stride": tensor.stride}
            else:
                found[name] = Pointer(name)
        found |= {"m": size.m, "n": size.n, "k": size.k, "batch": size.batch}
        found |= {"activation": problem.activation.value, "factor_dim": problem.factor_dim}
        found["bias_type"] = self.tensors["bias"].dtype.number if "bias" in self.tensors else 0
        found |= {"tiles_m": self.tiles_m, "tiles_n": self.tiles_n}
        names = ("splits", "band", "chiplets", "chiplet_span", "stagger", "stagger_stride", "stagger_mapping")
        return found | {name: getattr(launch, name) for name in names}

    def take_partials(self, size: int) -> None:
        """Room for sums that are not final. Tensile's `MaxWorkspaceSize` limits this, and not operand copies."""
        if size > self.limits.workspace_bytes:
            raise Inapplicable(f"needs {size} bytes of workspace; MaxWorkspaceSize is {self.limits.workspace_bytes}")
        self.arguments["partials"] = self.workspace.take(size)

    def reduction(self) -> list[Step]:
        """The step after a split main loop. Call it before `arguments` is used: it places the slices."""
        if self.launch.splits == 1:
            return []
        size, kernel = self.problem.size, ReduceSpec(self.spec.type)
        elements = round_up(size.m, PARTIAL_ROWS) * size.n * size.batch
        self.take_partials(self.spec.type.accumulator.bytes(elements * self.launch.splits))
        return [Step(kernel, flat_geometry(kernel, elements // PARTIAL_ROWS, self.target), dict(self.arguments))]
