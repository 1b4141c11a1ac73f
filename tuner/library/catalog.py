"""Which of a library's kernels runs a problem: a measured winner, or the best one by a calibrated estimate."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tuner.library.ranking import Ranking
from tuner.logic.manifest import GroupLibrary, Kernel, Tuned, TunedRange
from tuner.logic.select import distance
from tuner.model.candidate import Candidate
from tuner.model.integers import ceil_div, round_up
from tuner.model.plan import Inapplicable, Plan
from tuner.model.problem import Problem
from tuner.model.specs.base import KernelSpec
from tuner.model.targets import Target
from tuner.runtime.stored import StoredPlans

_WELL_ALIGNED = 1 << 12  # bytes, of addresses
_REBUILT = "; its kernel was built again from this version's templates, so the time belongs to earlier code"
_OTHER_LAUNCH = "it was checked with other launch arguments than this version uses; tune again"


@dataclass(frozen=True)
class Choice:
    """The kernel for a call, and why."""

    solution: str
    match: str  # exact, range, estimated or fallback
    size: tuple[int, int, int, int] | None  # the tuned size that it rests on: M, N, batch and K, column-major
    reason: str
    time_us: float | None = None  # as tuned at `size`, for an exact match or a range


@dataclass(frozen=True)
class Interval:
    """The token counts from `low` to `high` run one solution, which took `time_us` at `high`, if it was timed."""

    low: int
    high: int
    solution: str
    time_us: float | None


@dataclass(frozen=True)
class Pick:
    choice: Choice
    candidate: Candidate
    plan: Plan
    step_kernels: tuple[Kernel, ...]

    @property
    def kernels(self) -> Mapping[KernelSpec, Kernel]:
        return dict(zip(self.plan.kernels, self.step_kernels, strict=True))


class Tiling(NamedTuple):
    """Token counts that share this have one kernel and one grid."""

    choice: Choice  # of their interval
    tiles: int  # along N


def _differences(tuned: Problem, wanted: Problem) -> tuple[bool, ...]:
    """The most telling first."""
    return (
        tuned.activation != wanted.activation,
        tuned.factor_dim != wanted.factor_dim,
        tuned.bias_type != wanted.bias_type,
        tuned.size != wanted.size,
    )


def _routed_like(tuned: Problem, problem: Problem) -> Problem:
    """A call does not say how many experts a token goes to, so it is taken to be as tuned."""
    return problem if problem.top_k == tuned.top_k else replace(problem, top_k=min(tuned.top_k, problem.size.batch))


class RangeTable:
    """The dispatch table of one tuned range. It leaves out kernels that this version would launch otherwise."""

    def __init__(self, plans: StoredPlans, tuned: TunedRange, target: Target) -> None:
        self.tuned = tuned
        self._plans = plans
        self._target = target
        solutions = plans.library.solutions
        tops = [top for top in tuned.tops if plans.launched_as_stored(solutions[top.solution].spec)]
        self._highs = [top.n for top in tops]
        self._candidates = [solutions[top.solution] for top in tops]
        lows = [tuned.low, *(high + 1 for high in self._highs)]
        self.intervals = tuple(
            Interval(low, top.n, candidate.name, top.time_us)
            for low, top, candidate in zip(lows, tops, self._candidates, strict=False)
        )
        self._choices = [self._choice(interval) for interval in self.intervals]

    def _choice(self, interval: Interval) -> Choice:
        m, _, batch, k = self.tuned.problem.size.mnbk
        where = f"the top of the interval of N from {interval.low} to {interval.high}"
        if interval.time_us is None:
            match, reason = "estimated", f"the tuning ran out of time, and the cost model chose it for {where}"
        else:
            match, reason = "range", f"it won at {where}"
        return Choice(interval.solution, match, (m, interval.high, batch, k), reason, interval.time_us)

    def picks(self, problem: Problem, alignment: int) -> Iterator[Pick]:
        """That of the problem's interval, then those of the intervals above, as far as they take the problem."""
        if problem.size.n < self.tuned.low:
            return
        problem = _routed_like(self.tuned.problem, problem)
        for at in range(bisect_left(self._highs, problem.size.n), len(self._highs)):
            try:
                plan, kernels = self._plans.plan(self._candidates[at], problem, self._target)
            except Inapplicable:
                continue
            if plan.alignment <= alignment:
                yield Pick(self._choices[at], self._candidates[at], plan, kernels)

    def pick_at(self, n: int) -> Pick | None:
        example = self.tuned.problem
        return next(self.picks(replace(example, size=replace(example.size, n=n)), _WELL_ALIGNED), None)

    def top_picks(self) -> Iterator[Pick]:
        """One for each interval."""
        return filter(None, map(self.pick_at, self._highs))

    def tiling_of(self, n: int) -> Tiling | None:
        at = bisect_left(self._highs, n)
        if n < self.tuned.low or at == len(self._highs) or self._candidates[at].launch.multiples[1] > 1:
            return None
        return Tiling(self._choices[at], ceil_div(n, self._candidates[at].spec.tile_n))

    def tiling_starts(self) -> Iterator[int]:
        """The least N of each tiling. Its last tile is ragged, so its plan has all descriptors that the rest need."""
        for interval, candidate in zip(self.intervals, self._candidates, strict=True):
            tile = candidate.spec.tile_n
            yield interval.low
            yield from range(round_up(interval.low, tile) + 1, interval.high + 1, tile)


class Catalog:
    """The size groups of one problem type, on one device."""

    def __init__(self, group_libraries: Sequence[GroupLibrary], target: Target) -> None:
        self._group_libraries = group_libraries
        self._target = target
        self._plans = {id(library): StoredPlans(library) for library in group_libraries}
        self._tuned: dict[object, list[tuple[GroupLibrary, Tuned]]] = defaultdict(list)
        self._tables: dict[object, list[RangeTable]] = defaultdict(list)  # by M, batch and K
        # Times that were taken after another kernel cannot be compared with ones taken back to back, and are truer.
        for library in sorted(group_libraries, key=lambda library: not library.after_kernel):
            for tuned in library.tuned:
                self._tuned[tuple(size.mnbk for size in tuned.problem.sizes)].append((library, tuned))
            for tuned_range in library.ranges:
                m, _, batch, k = tuned_range.problem.size.mnbk
                self._tables[m, batch, k].append(RangeTable(self._plans[id(library)], tuned_range, target))
        self.passed_over = ""  # why the latest kernel that was turned down did not take its problem

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self._group_libraries, self._target)

    @property
    def tables(self) -> Iterator[RangeTable]:
        return (table for some in self._tables.values() for table in some)

    def _pick(
        self, choice: Choice, candidate: Candidate, library: GroupLibrary, problem: Problem, alignment: int
    ) -> Pick | None:
        plans = self._plans[id(library)]
        try:
            plan, kernels = plans.plan(candidate, problem, self._target)
            if plan.alignment > alignment:
                raise Inapplicable(f"needs addresses that are multiples of {plan.alignment} bytes")
            if not plans.launched_as_stored(candidate.spec):
                raise Inapplicable(_OTHER_LAUNCH)
        except Inapplicable as reason:
            self.passed_over = f"{candidate.short_name}: {reason}"
            return None
        if any(library.solutions[number].spec == candidate.spec for number in library.rebuilt):
            choice = replace(choice, reason=choice.reason + _REBUILT)
        return Pick(choice, candidate, plan, kernels)

    def is_tuned(self, mnbk: tuple[int, int, int, int]) -> bool:
        return (mnbk,) in self._tuned

    def exact(self, problem: Problem, alignment: int) -> Pick | None:
        """The winner of this size, from the tuned problem that is most like this one."""

        def preference(entry: tuple[GroupLibrary, Tuned]) -> tuple[object, ...]:
            library, tuned = entry
            return _differences(tuned.problem, problem), not library.after_kernel, tuned.time_us

        for library, tuned in sorted(self._tuned.get(tuple(size.mnbk for size in problem.sizes), ()), key=preference):
            winner = library.solutions[tuned.winner]
            choice = Choice(winner.name, "exact", problem.size.mnbk, "it won this size", tuned.time_us)
            if pick := self._pick(choice, winner, library, _routed_like(tuned.problem, problem), alignment):
                return pick
        return None

    def tables_for(self, problem: Problem) -> list[RangeTable]:
        """Those of its weight shape, whatever its N. The one that was tuned most like it comes first."""
        size = problem.size
        tables = self._tables.get((size.m, size.batch, size.k), [])
        if len(tables) < 2:
            return tables
        return sorted(tables, key=lambda table: _differences(table.tuned.problem, problem)[:-1])

    def measured(self, problem: Problem, alignment: int) -> Pick | None:
        """The winner of this size, or else of its interval of token counts."""
        if pick := self.exact(problem, alignment):
            return pick
        return next((pick for table in self.tables_for(problem) for pick in table.picks(problem, alignment)), None)

    def estimates(self, problem: Problem, alignment: int) -> Iterator[Pick]:
        """Every option that takes the problem, the most promising first."""
        size = problem.size.mnbk
        tuned = (tuned.problem for library in self._group_libraries for tuned in library.tuned)
        nearest = min(tuned, key=lambda other: distance(size, other.size.mnbk), default=None)
        if nearest is None:
            return
        problem = _routed_like(nearest, problem)
        passed = ""
        for candidate, library in self._ranking.ranked(problem):
            reason = (
                f"{list(size)} has no winner that takes the call; this is the valid kernel with the least estimated "
                f"time, by the cost model corrected by the times measured around {list(nearest.size.mnbk)}{passed}"
            )
            choice = Choice(candidate.name, "estimated", nearest.size.mnbk, reason)
            if pick := self._pick(choice, candidate, library, problem, alignment):
                yield pick
            else:
                passed = passed or f" (passed over {self.passed_over})"

    def estimated(self, problem: Problem, alignment: int) -> Pick | None:
        return next(self.estimates(problem, alignment), None)

    def fallback(self, problem: Problem, alignment: int) -> Pick | None:
        for library in self._group_libraries:
            if library.fallback is not None:
                candidate = library.solutions[library.fallback]
                choice = Choice(candidate.name, "fallback", None, "no tuned kernel takes the call; this takes any size")
                if pick := self._pick(choice, candidate, library, problem, alignment):
                    return pick
        return None
