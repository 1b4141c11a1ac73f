"""A library's companion kernels: proposed while the search runs, then checked and timed between the tuned sizes."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from tuner.campaign.cover import companions, probes_of, proposals_for
from tuner.campaign.events import Events
from tuner.campaign.grounds import Grounds
from tuner.campaign.trials import Trials
from tuner.codegen.prebuilt import Prebuilt
from tuner.model.candidate import Candidate
from tuner.model.config import Group
from tuner.model.problem import Problem
from tuner.processes import Child, ChildLost, close_all
from tuner.store.records import Probe

_SHARE, _LONGEST_S = 0.2, 20.0  # of a time limit
_HELD_FOR_A_SIZE, _MOST_HELD = 4, 256  # finalists that companions are weighed against
_NICENESS = 5


def _wanted(grounds: Grounds, group: Group) -> bool:
    """A listed grid, a count of kernels or a built folder says which there may be. A host's tile is a cache block."""
    search = grounds.search
    bounded = search.max_kernels or search.kernels_per_problem or isinstance(grounds.forge.builder.compiler, Prebuilt)
    return group.auto and grounds.settings.timing.timed and not bounded and grounds.target.dialect != "host"


class Companions:
    def __init__(self, grounds: Grounds, events: Events, groups: Sequence[Group]) -> None:
        self._grounds, self._events, self._groups = grounds, events, groups
        self._probes = [probes_of(group) if _wanted(grounds, group) else [] for group in groups]
        self._proposals: dict[tuple[int, Problem], list[Candidate]] = {}
        self._held: list[dict[Problem, Sequence[Candidate]]] = [{} for _ in groups]
        helpers = max(1, min(grounds.forge.builder.jobs // 4, 4))
        self._helpers = [(ThreadPoolExecutor(1, "companions"), Child(niceness=_NICENESS)) for _ in range(helpers)]

    @property
    def reserved_s(self) -> float:
        """What the search leaves of a time limit."""
        return min(_SHARE * (self._grounds.search.time_limit_s or 0), _LONGEST_S) * any(self._probes)

    def start(self) -> None:
        grounds = self._grounds
        places = [(index, probe) for index, probes in enumerate(self._probes) for probe in probes]
        for number, (index, probe) in enumerate(places):
            thread, child = self._helpers[number % len(self._helpers)]
            arguments = (self._groups[index], probe, grounds.target, grounds.settings.limits)
            work = partial(child.call, proposals_for, *arguments)
            self._events.submit(thread, work, partial(self._proposed, (index, probe)))

    def _proposed(self, place: tuple[int, Problem], future: Future[list[Candidate]]) -> None:
        self._proposals[place] = []
        with suppress(ChildLost):  # the library does without
            self._proposals[place] = future.result()

    def note(self, group: int, problem: Problem, leaders: Sequence[Candidate]) -> None:
        """`leaders` are the finalists of one of its problems, the fastest first."""
        self._held[group][problem] = leaders[:_HELD_FOR_A_SIZE]

    def _choose(self, index: int) -> list[tuple[Problem, list[Candidate]]]:
        leaders = [self._held[index].get(problem, ()) for problem in self._groups[index].problems]
        held = [some[rank] for rank in range(_HELD_FOR_A_SIZE) for some in leaders if rank < len(some)]
        proposals = {probe: found for probe in self._probes[index] if (found := self._proposals.get((index, probe)))}
        target, limits = self._grounds.target, self._grounds.settings.limits
        return list(companions(list(dict.fromkeys(held))[:_MOST_HELD], proposals, target, limits))

    def run(self, serve: Callable[[Trials, float], None], deadline: float) -> None:
        """`serve` returns when the trials are answered, or at the deadline."""
        while deadline == math.inf and len(self._proposals) < sum(map(len, self._probes)):
            self._events.wait(1)
        trials = Trials(self._grounds)
        chosen = [self._choose(index) if time.monotonic() < deadline else [] for index in range(len(self._groups))]
        for rank in range(max(map(len, chosen), default=0)):
            for probe, candidates in (own[rank] for own in chosen if rank < len(own)):
                trials.add(probe, candidates)
        try:
            serve(trials, deadline)
        finally:
            for index, own in enumerate(chosen):
                results = {probe: trials.results[probe] for probe, _ in own}
                probes = [Probe(probe, tuple(found.items())) for probe, found in results.items() if found]
                self._grounds.books.store.put_probes(index, probes)

    def close(self) -> None:
        for thread, _ in self._helpers:
            thread.shutdown(wait=False, cancel_futures=True)
        close_all([child for _, child in self._helpers])
