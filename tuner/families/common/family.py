"""What the rest of the tuner needs to know of a kernel family."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tuner.families.common.cost import estimate_us
from tuner.families.common.gemm_call import GemmCall
from tuner.families.common.stages import Stages
from tuner.model.candidate import Candidate, LaunchValues
from tuner.model.plan import Argument, Plan, Step
from tuner.model.problem import Problem, ProblemType
from tuner.model.solution import Solution
from tuner.model.specs.base import GemmSpec
from tuner.model.targets import Target


@dataclass(frozen=True, kw_only=True)
class Family:
    spec: type[GemmSpec]
    runs_on: Callable[[Target], bool]
    # Whether a solution with this `MatrixInstruction` is the family's. The registry asks the families in order.
    takes_instruction: Callable[[tuple[int, ...]], bool] = lambda instruction: True
    example_instruction: tuple[int, ...]  # suggested where a solution is rejected
    reads: Callable[[Target], frozenset[str]]  # the parameters that have an effect
    derive: Callable[[Stages, ProblemType, Target], tuple[GemmSpec, LaunchValues]]  # see stages.py
    resolve: Callable[[Solution, ProblemType, Target], Candidate]  # the same, with names; raises Rejected
    propose: Callable[[Problem, Target], Iterator[Solution]]  # the automatic space
    estimate_us: Callable[[Candidate, Problem, Target], float] = estimate_us
    plan: Callable[[Any, GemmCall], list[Step]]  # takes the family's own spec; raises Inapplicable
    # The arguments of each step that change for another N with as many tiles. None leaves it to `plan`.
    resized_arguments: Callable[[Plan, int], list[dict[str, Argument]] | None] = lambda plan, n: None
    fallbacks: tuple[Solution, ...] = ()  # that take any size, the best first; none where its kernels never do
    compile_s: float  # of one core, for a typical kernel

    @property
    def name(self) -> str:
        return self.spec.tag
