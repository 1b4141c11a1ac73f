"""For each group, a checked candidate that takes any size, so that a library never lacks a kernel."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from tuner.campaign.grounds import Grounds
from tuner.campaign.trials import Trials
from tuner.model.candidate import Candidate
from tuner.model.config import Group
from tuner.model.measurement import Status
from tuner.model.problem import Problem, ProblemType, Size
from tuner.model.solution import Solution
from tuner.model.targets import Target
from tuner.space.families import resolve
from tuner.space.rules import Rejected

_PLAIN = (
    Solution({"MatrixInstruction": (16, 16, 16, 1, 1, 2, 2, 2, 2)}),
    Solution({"MatrixInstruction": (16, 16, 16, 1, 1, 2, 2, 2, 2), "DepthU": 128, "1LDSBuffer": 1}),
    Solution({"WorkGroup": (16, 16, 1), "ThreadTile": (2, 2)}),
)


def takes_any_size(candidate: Candidate) -> bool:
    launch = candidate.launch
    whole = launch.splits == 1 and not launch.stream_k
    return candidate.spec.tag in ("tiled", "cpu") and whole and launch.multiples == (1, 1, 1)


def plain_candidates(kind: ProblemType, target: Target) -> Iterator[Candidate]:
    """For a group that has no such candidate of its own, in order of preference."""
    for solution in _PLAIN:
        with suppress(Rejected):
            yield resolve(solution, kind, target)


def ragged_problem(group: Group) -> Problem:
    """Small, and odd wherever the operands' formats allow."""
    kind, first = group.type, group.problems[0]
    size = Size(77, 45, 1, 256 if any(side.sparse or side.scale_block for side in (kind.a, kind.b)) else 83)
    return replace(first, size=size, members=(size,) if first.members else ())


def choose_fallback(
    grounds: Grounds, group: Group, own: Sequence[Candidate], serve: Callable[[Trials], None]
) -> Candidate | None:
    """`own` are candidates that passed on the group's problems. `serve` returns when the trials are answered."""
    problem, trials = ragged_problem(group), Trials(grounds)
    for candidate in (*own, *plain_candidates(group.type, grounds.target)):
        trials.add(problem, [candidate])
        serve(trials)
        if (found := trials.results[problem].get(candidate)) and found.status is Status.OK:
            return candidate
    return None
