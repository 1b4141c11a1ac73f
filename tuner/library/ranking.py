"""A library's kernels and launch values in order of their likely time on a size that was not tuned."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from tuner.logic.manifest import Shelf, Timed
from tuner.logic.select import distance
from tuner.model.candidate import Candidate
from tuner.model.problem import Problem
from tuner.model.specs.base import KernelSpec
from tuner.model.targets import Target
from tuner.space.cost import estimate_us
from tuner.space.families import resolve
from tuner.space.rules import Rejected

_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_NEIGHBOURS = 24
_REACH = 1.0  # in doublings: a measurement this far away counts half
_UNKNOWN, _UNKNOWN_WEIGHT = math.log(1.05), 0.15  # what is assumed of a kernel until it was timed nearby
_NEVER_TIMED = math.log(1.02)  # the handicap of launch values that were timed nowhere


@dataclass(frozen=True, eq=False)
class Option:
    candidate: Candidate
    shelf: Shelf
    timed: bool


class Ranking:
    """The cost model ranks, and each kernel's measured times at the nearest sizes correct it."""

    def __init__(self, shelves: Sequence[Shelf], target: Target) -> None:
        self._shelves, self._target = shelves, target
        self._timed = [(shelf, timed) for shelf in shelves for timed in (*shelf.tuned, *shelf.probes)]
        self._errors: dict[int, dict[KernelSpec, float]] = {}

    def _relaunches(self, candidate: Candidate) -> Iterator[Candidate]:
        """The same kernel under other split counts. The family's own rules say which it can take."""
        for change in ({"StreamK": 0}, *({"StreamK": 0, "GlobalSplitU": splits} for splits in _SPLITS)):
            with suppress(Rejected):
                other = resolve(candidate.solution.updated(change), candidate.spec.type, self._target)
                if other.spec == candidate.spec:
                    yield other

    @cached_property
    def _options(self) -> dict[KernelSpec, list[Option]]:
        """Of every kernel that was timed somewhere."""
        found: dict[KernelSpec, list[Option]] = defaultdict(list)
        for shelf in self._shelves:
            numbers = {number for timed in (*shelf.tuned, *shelf.probes) for number in timed.ratios}
            timed = [shelf.solutions[number] for number in sorted(numbers)]
            one_of_each = {candidate.spec: candidate for candidate in timed}.values()
            others = [other for candidate in one_of_each for other in self._relaunches(candidate)]
            for at, candidate in enumerate(dict.fromkeys(timed + others)):
                found[candidate.spec].append(Option(candidate, shelf, at < len(timed)))
        return found

    def _log_estimate(self, candidate: Candidate, problem: Problem) -> float:
        return math.log(max(estimate_us(candidate, problem, self._target), 1e-3))

    def _model_errors(self, shelf: Shelf, timed: Timed) -> dict[KernelSpec, float]:
        """The log of each kernel's best time over its estimate, relative to the others' at that size."""
        if id(timed) not in self._errors:
            slowest_first = sorted(timed.ratios.items(), key=lambda item: -item[1])
            errors = {
                shelf.solutions[n].spec: math.log(ratio) - self._log_estimate(shelf.solutions[n], timed.problem)
                for n, ratio in slowest_first
            }
            usual = median(errors.values())
            self._errors[id(timed)] = {spec: error - usual for spec, error in errors.items()}
        return self._errors[id(timed)]

    def _corrections(self, problem: Problem) -> dict[KernelSpec, float]:
        apart = [distance(problem.size.mnbk, timed.problem.size.mnbk) for _, timed in self._timed]
        sums: dict[KernelSpec, float] = defaultdict(lambda: _UNKNOWN * _UNKNOWN_WEIGHT)
        weights: dict[KernelSpec, float] = defaultdict(lambda: _UNKNOWN_WEIGHT)
        for at in sorted(range(len(apart)), key=apart.__getitem__)[:_NEIGHBOURS]:
            weight = 1 / (1 + (apart[at] / _REACH) ** 4)
            for spec, error in self._model_errors(*self._timed[at]).items():
                sums[spec] += weight * error
                weights[spec] += weight
        return {spec: sums[spec] / weights[spec] for spec in self._options}

    def ranked(self, problem: Problem) -> list[Option]:
        """Some may not take the problem."""
        costs = {
            option: self._log_estimate(option.candidate, problem) + correction + _NEVER_TIMED * (not option.timed)
            for spec, correction in self._corrections(problem).items()
            for option in self._options[spec]
        }
        return sorted(costs, key=costs.__getitem__)
