"""What a group's measurements say about its parameters and its failures."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from tuner.model.candidate import Candidate
from tuner.model.measurement import Measurement, Status
from tuner.model.parameters import Value
from tuner.model.problem import Problem
from tuner.store.records import GroupResult, ProblemResult

_EXAMPLES = 3


def shares(result: ProblemResult) -> dict[int, float]:
    """Each timed solution's speed as a share of the winner's."""
    best_us = result.best.time_us if result.best else None
    return {n: best_us / m.time_us for n, m in result.measurements.items() if best_us and m.time_us}


@dataclass(frozen=True)
class ValueScore:
    value: str
    wins: int
    problems: int  # on which it was timed
    share: float  # the geometric mean, over those, of its best solution's share of the winner's speed


@dataclass(frozen=True)
class ParameterScore:
    name: str
    values: list[ValueScore]  # the best first

    @property
    def effect(self) -> float:
        """What the worst value loses against the best, when all other parameters are free."""
        return 1 - self.values[-1].share / self.values[0].share


def _settings(candidate: Candidate) -> dict[str, str]:
    def spelled(value: Value) -> str:
        return str(list(value) if isinstance(value, tuple) else value)

    tile = {"Macro tile": f"{candidate.spec.tile_m}x{candidate.spec.tile_n}", "Family": candidate.spec.tag}
    return tile | {name: spelled(value) for name, value in candidate.resolved.values.items()}


def parameter_scores(group: GroupResult) -> list[ParameterScore]:
    """Of the parameters that varied among timed solutions, the one that matters most first."""
    settings = [_settings(candidate) for candidate in group.candidates]
    logs: dict[tuple[str, str], list[float]] = defaultdict(list)
    wins = Counter[tuple[str, str]]()
    for result in group.problems:
        best: dict[tuple[str, str], float] = {}
        for number, share in shares(result).items():
            for setting in settings[number].items():
                best[setting] = max(best.get(setting, 0), min(share, 1))
        for setting, share in best.items():
            logs[setting].append(math.log(share))
        if result.standing.winner is not None:
            wins.update(settings[result.standing.winner].items())
    values = defaultdict(list)
    for (name, value), found in logs.items():
        values[name].append(ValueScore(value, wins[name, value], len(found), math.exp(fmean(found))))
    scores = (
        ParameterScore(name, sorted(scored, key=lambda one: (-one.share, -one.wins)))
        for name, scored in values.items()
        if len(scored) > 1
    )
    return sorted(scores, key=lambda score: -score.effect)


@dataclass(frozen=True)
class Failures:
    status: str
    count: int
    examples: list[tuple[str, list[int], str]]  # solution, size, message


def trials(group: GroupResult) -> Iterator[tuple[Candidate, Problem, Measurement]]:
    """On its problems, and those of a library's companions between them."""
    for result in group.problems:
        yield from ((group.candidates[n], result.problem, found) for n, found in result.measurements.items())
    for probe in group.probes:
        yield from ((candidate, probe.problem, found) for candidate, found in probe.trials)


def failures(group: GroupResult) -> list[Failures]:
    found: dict[Status, list[tuple[Candidate, tuple[int, ...], str]]] = defaultdict(list)
    for candidate, problem, measurement in trials(group):
        if measurement.status is not Status.OK:
            found[measurement.status].append((candidate, problem.size.mnbk, measurement.message))
    summaries = []
    for status in (status for status in Status if status in found):
        distinct = list({message: (one, size) for one, size, message in found[status]}.items())[:_EXAMPLES]
        examples = [(one.short_name, list(size), message) for message, (one, size) in distinct]
        summaries.append(Failures(status.value.replace("_", " "), len(found[status]), examples))
    return summaries
