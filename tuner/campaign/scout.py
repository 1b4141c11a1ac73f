"""Prepares each problem's field before its turn, in other processes where there are cores to spare."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue

from tuner.campaign.books import Place
from tuner.campaign.events import Events
from tuner.campaign.field import Field, make_field
from tuner.campaign.grounds import Grounds
from tuner.campaign.search import Course
from tuner.model.candidate import Candidate
from tuner.processes import Child, close_all


class Scout:
    def __init__(self, grounds: Grounds, events: Events, helpers: int) -> None:
        self._grounds, self._events = grounds, events
        self._threads = ThreadPoolExecutor(max(helpers, 1), "scout")
        self._children = [Child() for _ in range(helpers)]
        self._idle: SimpleQueue[Child] = SimpleQueue()
        for child in self._children:
            self._idle.put(child)
        self.places = deque[Place]()  # whose fields are made or being made, in order
        self._fields: dict[Place, Field] = {}

    def _elsewhere(self, *arguments: object) -> Field:
        child = self._idle.get()
        try:
            return child.call(make_field, *arguments)
        finally:
            self._idle.put(child)

    def prepare(self, course: Course, place: Place, guests: Sequence[Candidate], wanted_now: bool) -> None:
        arguments = (course, course.group.problems[place[1]], self._grounds.target, self._grounds.settings, guests)
        self.places.append(place)
        if self._children and not (wanted_now or course.in_step):
            self._events.submit(self._threads, partial(self._elsewhere, *arguments), partial(self._made, place))
        else:
            self._fields[place] = make_field(*arguments)

    def _made(self, place: Place, future: Future[Field]) -> None:
        self._fields[place] = future.result()

    def take(self) -> tuple[Place, Field] | None:
        if not (self.places and self.places[0] in self._fields):
            return None
        place = self.places.popleft()
        return place, self._fields.pop(place)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        close_all(self._children)
