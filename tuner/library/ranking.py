"""A library's kernels and launch values in order of their likely time on a size that was not tuned."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median

from tuner.families.registry import estimate_us
from tuner.library.launches import closeness, like_the_winners, with_other_splits
from tuner.logic.manifest import GroupLibrary, Timed
from tuner.model.candidate import Candidate
from tuner.model.problem import Problem
from tuner.model.specs.base import KernelSpec
from tuner.model.targets import Target

_NEIGHBOURS = 24
_PRIOR_WEIGHT = 0.4  # of what is assumed, where a measurement at the very size weighs 1
_UNKNOWN = math.log(1.03)  # the handicap of a kernel until it was timed nearby
_NEVER_TIMED = math.log(1.02)  # and of a split count that was timed nowhere


@dataclass(frozen=True, eq=False)
class _Option:
    candidate: Candidate
    group_library: GroupLibrary
    timed: bool


@dataclass
class _Mean:
    total: float = 0.0
    weight: float = 0.0

    def add(self, value: float, weight: float) -> None:
        self.total += weight * value
        self.weight += weight

    def with_prior(self, prior: float) -> float:
        return (self.total + _PRIOR_WEIGHT * prior) / (self.weight + _PRIOR_WEIGHT)


def _k_sharing(candidate: Candidate) -> tuple[object, ...]:
    """The model errs alike on kernels that share K alike."""
    return candidate.spec.tag, candidate.launch.splits > 1, candidate.launch.stream_k > 0


def _without_hints(candidate: Candidate) -> Candidate:
    return replace(candidate, launch=replace(candidate.launch, streaming=0, early_prefetch=0, dependent=True))


class Ranking:
    """The cost model ranks, and the measured times at the nearest sizes correct it."""

    def __init__(self, group_libraries: Sequence[GroupLibrary], target: Target) -> None:
        self._group_libraries = group_libraries
        self._target = target
        self._timed = [
            (group_library, timed)
            for group_library in group_libraries
            for timed in (*group_library.tuned, *group_library.probes)
        ]
        self._winners = [
            (tuned.problem, group_library.solutions[tuned.winner])
            for group_library in group_libraries
            for tuned in group_library.tuned
        ]
        self._errors: dict[int, list[tuple[Candidate, float]]] = {}

    @cached_property
    def _options(self) -> list[_Option]:
        """Of every kernel that was timed somewhere."""
        found: dict[tuple[Candidate, int], _Option] = {}
        for group_library in self._group_libraries:
            numbers = {number for timed in (*group_library.tuned, *group_library.probes) for number in timed.ratios}
            timed = [group_library.solutions[number] for number in sorted(numbers)]
            one_of_each = {candidate.spec: candidate for candidate in timed}.values()
            others = [other for candidate in one_of_each for other in with_other_splits(candidate, self._target)]
            for candidates, were_timed in ((timed, True), (others, False)):
                for candidate in candidates:
                    key = (_without_hints(candidate), id(group_library))
                    found.setdefault(key, _Option(candidate, group_library, were_timed))
        return list(found.values())

    def _log_estimate(self, candidate: Candidate, problem: Problem) -> float:
        return math.log(max(estimate_us(_without_hints(candidate), problem, self._target), 1e-3))

    def _model_errors(self, group_library: GroupLibrary, timed: Timed) -> list[tuple[Candidate, float]]:
        """The log of each kernel's best time over its estimate, relative to the others' at that size.

        One that had other cache hints than the fastest is left out: its time tells of those.
        """
        if id(timed) not in self._errors:
            fastest_first = [
                (group_library.solutions[n], r) for n, r in sorted(timed.ratios.items(), key=lambda item: item[1])
            ]
            errors: dict[KernelSpec, tuple[Candidate, float]] = {}
            for one, ratio in fastest_first:
                if one.spec not in errors and one.launch.streaming == fastest_first[0][0].launch.streaming:
                    errors[one.spec] = one, math.log(ratio) - self._log_estimate(one, timed.problem)
            usual = median(error for _, error in errors.values())
            self._errors[id(timed)] = [(one, error - usual) for one, error in errors.values()]
        return self._errors[id(timed)]

    def _costs(self, problem: Problem) -> dict[_Option, float]:
        weights = [closeness(problem, timed.problem) for _, timed in self._timed]
        means: dict[object, _Mean] = defaultdict(_Mean)  # by kernel, and by way of sharing K
        for at in sorted(range(len(weights)), key=weights.__getitem__)[-_NEIGHBOURS:]:
            for candidate, error in self._model_errors(*self._timed[at]):
                means[candidate.spec].add(error, weights[at])
                means[_k_sharing(candidate)].add(error, weights[at])
        costs = {}
        for option in self._options:
            candidate = option.candidate
            handicap = 0.0 if option.timed else _NEVER_TIMED
            correction = means[candidate.spec].with_prior(means[_k_sharing(candidate)].with_prior(0) + _UNKNOWN)
            costs[option] = self._log_estimate(candidate, problem) + correction + handicap
        return costs

    def ranked(self, problem: Problem) -> Iterator[tuple[Candidate, GroupLibrary]]:
        """Some may not take the problem."""
        costs = self._costs(problem)
        for option in sorted(costs, key=costs.__getitem__):
            yield like_the_winners(option.candidate, problem, self._winners, self._target), option.group_library
