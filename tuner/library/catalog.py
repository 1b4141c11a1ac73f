"""Which of a library's kernels runs a problem: the tuned winner, or the best one by a calibrated estimate."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from tuner.logic.manifest import Kernel, Shelf, Tuned
from tuner.logic.select import distance
from tuner.model.candidate import Candidate
from tuner.model.canonical import digest
from tuner.model.problem import Problem
from tuner.model.specs.base import KernelSpec
from tuner.model.targets import Target
from tuner.runtime.plan import Inapplicable, Plan
from tuner.runtime.planner import make_plan
from tuner.space.cost import estimate_us
from tuner.space.families import resolve
from tuner.space.rules import Rejected

_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_NEIGHBOURS = 6
_NEVER_TIMED = math.log(1.03)  # the handicap of launch values that no tuned size measured
_UNKNOWN, _UNKNOWN_WEIGHT = math.log(1.15), 0.15  # of a kernel that the search did not time at a neighbour


@dataclass(frozen=True)
class Choice:
    """The kernel for a call, and why."""

    solution: str
    match: str  # exact, estimated or fallback
    size: tuple[int, int, int, int] | None  # the tuned size that it rests on: M, N, batch and K, column-major
    reason: str
    time_us: float | None = None  # as tuned, for an exact match


@dataclass(frozen=True)
class Pick:
    choice: Choice
    candidate: Candidate
    plan: Plan
    kernels: dict[KernelSpec, Kernel]


@dataclass(frozen=True, eq=False)
class _Option:
    candidate: Candidate
    shelf: Shelf
    kernel: int  # equal for options that share a main loop
    timed: bool


def _differences(tuned: Problem, wanted: Problem) -> tuple[bool, ...]:
    pairs = zip(*((p.activation, p.factor_dim, p.bias_type, p.size) for p in (tuned, wanted)), strict=True)
    return tuple(have != want for have, want in pairs)


class Catalog:
    """The shelves of one problem type, on one device."""

    def __init__(self, shelves: Sequence[Shelf], target: Target) -> None:
        self._shelves, self._target = shelves, target
        self._tuned: dict[object, list[tuple[Shelf, Tuned]]] = defaultdict(list)
        for shelf in shelves:
            for tuned in shelf.tuned:
                self._tuned[tuple(size.mnbk for size in tuned.problem.sizes)].append((shelf, tuned))
        self._errors: dict[int, list[float | None]] = {}
        self.passed_over = ""  # why the latest kernel that was turned down did not take its problem

    def _pick(
        self, choice: Choice, candidate: Candidate, shelf: Shelf, problem: Problem, alignment: int
    ) -> Pick | None:
        try:
            plan = make_plan(candidate, problem, self._target, shelf.limits)
            if plan.alignment > alignment:
                raise Inapplicable(f"needs addresses that are multiples of {plan.alignment} bytes")
            kernels = {}
            for step in plan.steps:
                kernel = kernels[step.kernel] = shelf.kernels.get(digest(step.kernel))
                if kernel is None or not step.arguments.keys() <= kernel.arguments.slots.keys():
                    raise Inapplicable(f"needs a {step.kernel.symbol} that the library does not hold")
        except Inapplicable as reason:
            self.passed_over = f"{candidate.short_name}: {reason}"
            return None
        return Pick(choice, candidate, plan, {spec: kernel for spec, kernel in kernels.items() if kernel})

    def exact(self, problem: Problem, alignment: int) -> Pick | None:
        """The winner of this size, from the tuned problem that is most like this one."""
        listed = self._tuned.get(tuple(size.mnbk for size in problem.sizes), ())
        for shelf, tuned in sorted(listed, key=lambda one: (_differences(one[1].problem, problem), one[1].time_us)):
            winner = shelf.solutions[tuned.winner]
            choice = Choice(winner.name, "exact", problem.size.mnbk, "it won this size", tuned.time_us)
            if pick := self._pick(choice, winner, shelf, problem, alignment):
                return pick
        return None

    def _relaunches(self, candidate: Candidate) -> Iterator[Candidate]:
        """The same kernel under other split counts. The family's own rules say which it can take."""
        for change in ({"StreamK": 0}, *({"StreamK": 0, "GlobalSplitU": splits} for splits in _SPLITS)):
            with suppress(Rejected):
                other = resolve(candidate.solution.updated(change), candidate.spec.type, self._target)
                if other.spec == candidate.spec:
                    yield other

    @cached_property
    def _options(self) -> list[_Option]:
        """Of every kernel that was timed somewhere."""
        kernels: dict[KernelSpec, int] = {}
        found: dict[tuple[Candidate, int], _Option] = {}
        for place, shelf in enumerate(self._shelves):
            timed = [shelf.solutions[n] for n in sorted({n for tuned in shelf.tuned for n in tuned.times_us})]
            one_of_each = {candidate.spec: candidate for candidate in timed}.values()
            others = [other for candidate in one_of_each for other in self._relaunches(candidate)]
            for at, candidate in enumerate(timed + others):
                kernel = kernels.setdefault(candidate.spec, len(kernels))
                found.setdefault((candidate, place), _Option(candidate, shelf, kernel, at < len(timed)))
        return list(found.values())

    def _model_errors(self, shelf: Shelf, tuned: Tuned) -> list[float | None]:
        """For each option, the log of measured over estimated time at a tuned problem, relative to the others'."""
        if id(tuned) not in self._errors:
            slowest_first = sorted(tuned.times_us.items(), key=lambda item: -item[1])
            errors = {
                shelf.solutions[n]: math.log(time_us / self._estimate(shelf.solutions[n], tuned.problem))
                for n, time_us in slowest_first
            }
            by_kernel, usual = {candidate.spec: error for candidate, error in errors.items()}, median(errors.values())
            found = (errors.get(option.candidate, by_kernel.get(option.candidate.spec)) for option in self._options)
            self._errors[id(tuned)] = [None if error is None else error - usual for error in found]
        return self._errors[id(tuned)]

    def _estimate(self, candidate: Candidate, problem: Problem) -> float:
        return max(estimate_us(candidate, problem, self._target), 1e-3)

    def _ranked(self, problem: Problem, near: Sequence[tuple[float, Shelf, Tuned]]) -> list[_Option]:
        weights = [(apart * apart + 0.05) ** -1.5 for apart, _, _ in near]
        errors = [self._model_errors(shelf, tuned) for _, shelf, tuned in near]
        costs = {}
        for at, option in enumerate(self._options):
            terms = [
                (weight * _UNKNOWN_WEIGHT, _UNKNOWN) if (error := row[at]) is None else (weight, error)
                for weight, row in zip(weights, errors, strict=True)
            ]
            correction = sum(weight * error for weight, error in terms) / sum(weight for weight, _ in terms)
            handicap = 0 if option.timed else _NEVER_TIMED
            costs[option] = math.log(self._estimate(option.candidate, problem)) + correction + handicap
        return sorted(costs, key=costs.__getitem__)

    def estimated(self, problem: Problem, alignment: int) -> Pick | None:
        size = problem.size.mnbk
        everything = ((distance(size, t.problem.size.mnbk), shelf, t) for shelf in self._shelves for t in shelf.tuned)
        near = sorted(everything, key=lambda one: one[0])[:_NEIGHBOURS]
        passed = ""
        for option in self._ranked(problem, near) if near else ():
            nearest = near[0][2].problem.size.mnbk
            reason = (
                f"{list(size)} has no winner that takes the call; this is the valid kernel with the least estimated "
                f"time, by the cost model calibrated on the nearest tuned sizes, {list(nearest)} first{passed}"
            )
            choice = Choice(option.candidate.name, "estimated", nearest, reason)
            if pick := self._pick(choice, option.candidate, option.shelf, problem, alignment):
                return pick
            passed = passed or f" (passed over {self.passed_over})"
        return None

    def fallback(self, problem: Problem, alignment: int) -> Pick | None:
        for shelf in self._shelves:
            if shelf.fallback is not None:
                candidate = shelf.solutions[shelf.fallback]
                choice = Choice(candidate.name, "fallback", None, "no tuned kernel takes the call; this takes any size")
                if pick := self._pick(choice, candidate, shelf, problem, alignment):
                    return pick
        return None
