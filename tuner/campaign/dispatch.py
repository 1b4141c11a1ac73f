"""Hands jobs to the stations, and keeps each one's next job at its door."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from tuner.campaign.events import Events
from tuner.campaign.stations import Fleet, Station, StationGone
from tuner.campaign.worker import WorkerLost
from tuner.model.measurement import Status

_MOST_STATIONS_LOST = 3  # on one job, before it is the job that is blamed


@dataclass
class Job:
    """A call of a bench's method."""

    method: str
    arguments: Sequence[object]
    timeout_s: float
    then: Callable[[Any], None]  # gets the answer, or the WorkerLost
    stations_lost: int = 0


class Source(Protocol):
    def next_job(self) -> Job | None: ...


@dataclass
class _Post:
    station: Station
    thread: ThreadPoolExecutor = field(default_factory=partial(ThreadPoolExecutor, 1, "station"))
    jobs: int = 0
    last: Source | None = None
    since: float = 0.0  # when it turned to that


class Dispatcher:
    def __init__(
        self, fleet: Fleet, events: Events, depth: int, note: Callable[[str], None], turn_s: float = math.inf
    ) -> None:
        """A station holds up to `depth` jobs, and stays with one source for `turn_s` while others wait."""
        self._turn_s = turn_s
        self._fleet, self._events, self._depth, self._note = fleet, events, depth, note
        self._posts: list[_Post] = []
        self._again = deque[Job]()

    @property
    def stations(self) -> int:
        return len(self._posts)

    @property
    def capacity(self) -> int:
        return self._depth * max(self.stations, 1)

    @property
    def busy(self) -> bool:
        return any(post.jobs for post in self._posts)

    @property
    def owes(self) -> bool:
        """A lost station's job is waiting for another."""
        return bool(self._again)

    def admit(self) -> None:
        self._posts += map(_Post, self._fleet.arrivals())

    def _job_for(self, post: _Post, sources: Sequence[Source]) -> Job | None:
        """From the problem whose tensors the station already holds, else from one that no other station has."""
        if self._again:
            return self._again.popleft()
        served, now = [other.last for other in self._posts], time.monotonic()
        if post.last in sources and now > post.since + self._turn_s:
            following = sources.index(post.last) + 1
            order = [*sources[following:], *sources[:following]]
        else:
            order = sorted(sources, key=lambda source: (source is not post.last, served.count(source)))
        for source in order:
            if job := source.next_job():
                post.last, post.since = source, post.since if source is post.last else now
                return job
        return None

    def dispatch(self, sources: Sequence[Source]) -> None:
        for level in range(self._depth):
            for post in self._posts:
                if post.jobs == level and (job := self._job_for(post, sources)):
                    post.jobs += 1
                    call = partial(post.station.call, job.method, job.arguments, job.timeout_s)
                    self._events.submit(post.thread, call, partial(self._finished, post, job))

    def _finished(self, post: _Post, job: Job, future: Future[Any]) -> None:
        post.jobs -= 1
        try:
            answer = future.result()
        except WorkerLost as lost:
            answer = lost
        except StationGone as gone:
            if post in self._posts:
                self._posts.remove(post)
                post.thread.shutdown(wait=False)
                self._note(f"{post.station.name} is gone ({gone}); the others take its work")
            job.stations_lost += 1
            if job.stations_lost < _MOST_STATIONS_LOST:
                self._again.append(job)
                return
            answer = WorkerLost(Status.CRASHED, f"{job.stations_lost} workers were lost while running it", killed=True)
        job.then(answer)

    def close(self) -> None:
        for post in self._posts:
            post.thread.shutdown(wait=False, cancel_futures=True)
