"""For each group, a checked candidate that takes any size, so that a library never lacks a kernel."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from tuner.campaign.bench import Event
from tuner.campaign.dispatch import Job
from tuner.campaign.grounds import Grounds
from tuner.campaign.stations import Request
from tuner.model.candidate import Candidate
from tuner.model.config import Group
from tuner.model.measurement import Measurement, Status
from tuner.model.problem import Problem, ProblemType, Size
from tuner.model.solution import Solution
from tuner.model.targets import Target
from tuner.runtime.plan import Inapplicable
from tuner.space.families import resolve
from tuner.space.rules import Rejected
from tuner.store.records import Standing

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
    grounds: Grounds, group: Group, own: Sequence[Candidate], run: Callable[[Job], None]
) -> Candidate | None:
    """`own` are candidates that passed on the group's problems. `run` returns when its job is answered."""
    problem, books = ragged_problem(group), grounds.books
    for candidate in (*own, *plain_candidates(group.type, grounds.target)):
        try:
            plan = grounds.plan(candidate, problem)
        except Inapplicable:
            continue
        key = books.key(books.context(problem), candidate, plan.kernels)
        if not books.recall_outcome(key):
            answers: list[object] = []
            if failure := next(filter(None, map(grounds.forge.build_now, plan.kernels)), None):
                answers.append(Measurement(Status.NOT_BUILT, message=str(failure)))
            else:
                arguments = (Event(problem), grounds.entrant(candidate, plan), None)
                run(Job(Request("measure", arguments, grounds.timeout_s(problem)), answers.append))
            found = answers[0]
            found = found if isinstance(found, Measurement) else Measurement(Status.CRASHED, message=str(found))
            if found.status is not Status.OK:
                books.report(candidate, problem, found)
                continue
            books.store.put_outcome(key, Standing(finals={0: found}))
        books.keep(plan.kernels)
        return candidate
    return None
