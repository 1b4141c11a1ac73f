"""What every family's planner starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from tuner.model.arguments import LAUNCH_VALUES, MATRICES, ZERO_POINTS, gemm_arguments
from tuner.model.candidate import LaunchValues
from tuner.model.integers import ceil_div, round_up
from tuner.model.launch import Geometry
from tuner.model.plan import Argument, Inapplicable, Pointer, ScalarOf, Step, Workspace, flat_geometry
from tuner.model.problem import SIDES, Problem, Scalars
from tuner.model.settings import Limits
from tuner.model.specs.base import GemmSpec, KernelSpec
from tuner.model.specs.support import PARTIAL_ROWS, ClearSpec, ReduceSpec
from tuner.model.targets import Target
from tuner.model.tensors import EXPERT_ROWS, POINTERS, ROW_INDICES, Tensor, tensors_of

_SCALARS: dict[str, Argument] = {n: ScalarOf(n) for n in ("alpha", "beta", "activation_a", "activation_b", "seed")}


def problem_arguments(problem: Problem, tensors: Mapping[str, Tensor], suffix: str = "") -> dict[str, Argument]:
    """The fields of `Gemm` that say what one GEMM computes, whichever kernel does it."""
    size = problem.size
    found = dict(_SCALARS)
    for name, tensor in tensors.items():
        if name in MATRICES or name in ZERO_POINTS:
            buffer, stride = (name + POINTERS, 0) if name + POINTERS in tensors else (name, tensor.stride)
            found |= {f"{name}.data": Pointer(buffer + suffix), f"{name}.ld": tensor.ld, f"{name}.stride": stride}
        elif name.startswith(("scale", "amax")) or name in (EXPERT_ROWS, ROW_INDICES):
            found[name] = Pointer(name + suffix)
    if problem.type.experts:
        found["all_columns"] = size.n * problem.output_shape[2]
    if problem.type.gathers:
        found["source_rows"] = problem.operand_shape("b")[0]
    found |= {"m": size.m, "n": size.n, "k": size.k * problem.type.a.k_pack, "batch": size.batch}
    found |= {"activation": problem.activation.value, "factor_dim": problem.factor_dim}
    return found | {"bias_type": tensors["bias"].dtype.number if "bias" in tensors else 0}


def pack_members(problem: Problem, addresses: Mapping[str, int], scalars: Scalars) -> bytes:
    """The tensor `members` of a grouped GEMM whose arguments come from device memory."""

    def value(argument: Argument) -> object:
        if isinstance(argument, Pointer):
            return addresses[argument.buffer]
        return getattr(scalars, argument.name) if isinstance(argument, ScalarOf) else argument

    layout = gemm_arguments(problem.type)
    members = (problem_arguments(one, tensors_of(one), suffix) for suffix, one in problem.each_member().items())
    return b"".join(layout.pack({path: value(argument) for path, argument in one.items()}) for one in members)


@dataclass(frozen=True)
class Member:
    """One GEMM of a launch: the only one, or one of a group."""

    problem: Problem
    tensors: Mapping[str, Tensor]
    arguments: dict[str, Argument]  # its `Gemm` struct
    tiles: int


@dataclass
class GemmCall:
    """A plan in the making. A family's planner returns its steps, and notes here what else they need.

    `arguments`, `tensors`, `tiles_m` and `tiles_n` are the first member's, and `tiles` counts every member's.
    With experts, `tiles` is the most that any routing has.
    """

    spec: GemmSpec
    launch: LaunchValues
    problem: Problem
    target: Target
    limits: Limits
    workspace: Workspace = field(default_factory=Workspace)
    flag_bytes: int = 0
    alignment: int = 1

    def __post_init__(self) -> None:
        if conflict := self.problem.size_conflict:
            raise Inapplicable(conflict)
        self.tiles = 0
        self._sums_bytes = 0
        self.members: list[Member] = []
        for suffix, problem in self.problem.each_member().items():
            self.members.append(self._member(problem, suffix))
            self.tiles += self.members[-1].tiles
        self.arguments = self.members[0].arguments
        self.tensors = self.members[0].tensors
        self.tiles_m, self.tiles_n = self._tile_counts(self.members[0].problem)
        if self.spec.type.grouped:
            table = self.workspace.take(gemm_arguments(self.spec.type).size * len(self.members))
            self.arguments |= {"members": table, "member_count": len(self.members)}

    @property
    def compute_units(self) -> int:
        return min(self.limits.compute_units or self.target.compute_units, self.target.compute_units)

    def _tile_counts(self, problem: Problem) -> tuple[int, int]:
        return ceil_div(problem.size.m, self.spec.tile_m), ceil_div(problem.size.n, self.spec.tile_n)

    def _member(self, problem: Problem, suffix: str) -> Member:
        problem_type = problem.type
        size = problem.size
        tensors = tensors_of(problem)
        tiles_m, tiles_n = self._tile_counts(problem)
        found = problem_arguments(problem, tensors, suffix) | {n: getattr(self.launch, n) for n in LAUNCH_VALUES}
        found |= {"tiles_m": tiles_m, "tiles_n": tiles_n, "first_work": self.tiles * self.launch.splits}
        found |= {
            f"scale_{side}": self.workspace.take(4) for side in SIDES if problem_type.operand(side).scale_from_amax
        }
        if problem_type.keeps_unrounded:
            found["unrounded"] = self.take_sums(problem_type.scalar.bytes(size.m * size.n * size.batch))
        column_tiles = tiles_n * size.batch
        if problem_type.experts == "offsets":  # each expert that has rows may end in a part of a tile
            used_experts = min(size.batch, size.n)
            column_tiles = (size.n + used_experts * (self.spec.tile_n - 1)) // self.spec.tile_n
        return Member(problem, tensors, found, tiles_m * column_tiles)

    def take_sums(self, size: int) -> Pointer:
        """Room for sums that are not final. Tensile's `MaxWorkspaceSize` limits this, and not operand copies."""
        self._sums_bytes += size
        if self._sums_bytes > (limit := self.limits.workspace_bytes):
            raise Inapplicable(f"needs {self._sums_bytes} bytes of workspace; MaxWorkspaceSize is {limit}")
        return self.workspace.take(size)

    def take_partials(self, size: int) -> None:
        self.arguments["partials"] = self.take_sums(size)

    def capped(self, blocks: int) -> int:
        """Under a cap on compute units, at most one block for each."""
        return min(blocks, self.limits.compute_units or blocks)

    def flat(self, kernel: KernelSpec, items: int) -> Geometry:
        """`flat_geometry` under the cap on compute units."""
        geometry = flat_geometry(kernel, items, self.target)
        return replace(geometry, blocks=self.capped(geometry.blocks))

    def clear(self, start: Argument, size: int) -> Step:
        """Zeroes `size` bytes, a multiple of 4."""
        return Step(ClearSpec(), self.flat(ClearSpec(), size // 4), {"to": start, "words": size // 4})

    def reduction(self) -> list[Step]:
        """The step after a split main loop. Call it before `arguments` is used: it places the slices."""
        if self.launch.splits == 1:
            return []
        kernel = ReduceSpec(self.spec.type)
        most = 0
        for member in self.members:
            size = member.problem.size
            elements = round_up(size.m, PARTIAL_ROWS) * size.n * member.problem.output_shape[2]
            member.arguments["partials"] = self.take_sums(
                self.spec.type.accumulator.bytes(elements * self.launch.splits)
            )
            most = max(most, elements)
        return [Step(kernel, self.flat(kernel, most // PARTIAL_ROWS), dict(self.arguments))]
