"""A station is one device behind a process of its own, so that a fault or a hang costs one candidate."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from tuner.campaign.locks import DeviceLock
from tuner.campaign.worker import Worker, WorkerLost
from tuner.devices.protocol import DeviceInfo
from tuner.model.errors import ToolError

_OPENING_S = 300.0


class StationGone(Exception):
    """The station itself is lost, whatever it was running. Another can take over its request."""


class Station(Protocol):
    @property
    def name(self) -> str: ...

    def call(self, method: str, arguments: Sequence[object], timeout_s: float) -> Any:
        """A method of the bench. Raises WorkerLost where the request broke it, or StationGone."""

    def close(self) -> None:
        """From any thread."""


class Fleet(Protocol):
    def arrivals(self) -> Sequence[Station]:
        """The stations that have joined since the last call."""

    def close(self) -> None: ...


class LocalStation:
    def __init__(self, name: str, make_bench: Callable[[], object]) -> None:
        self.name = name
        self._worker = Worker(make_bench)
        self._info: DeviceInfo | None = None
        self._closed = threading.Event()

    def describe(self) -> DeviceInfo:
        if not (self._info and self._worker.running):
            try:
                info: DeviceInfo = self._worker.call("describe", timeout_s=_OPENING_S)
            except WorkerLost as error:
                if error.killed:
                    raise
                raise ToolError(f"{self.name} could not be opened: {error}") from None
            self._info = info
        return self._info

    def _attempt(self, method: str, arguments: Sequence[object], timeout_s: float) -> Any:
        with DeviceLock(self.describe().identity, self._closed):
            return self._worker.call(method, *arguments, timeout_s=timeout_s)

    def call(self, method: str, arguments: Sequence[object], timeout_s: float) -> Any:
        """A worker that someone killed says nothing about the candidate, which gets a second chance."""
        try:
            return self._attempt(method, arguments, timeout_s)
        except WorkerLost as lost:
            if not lost.killed:
                raise
        return self._attempt(method, arguments, timeout_s)

    def rest(self) -> None:
        """Frees the device until the next call."""
        self._worker.close()

    def close(self) -> None:
        self._closed.set()
        self._worker.dismiss()


class FixedFleet:
    def __init__(self, stations: Sequence[Station]) -> None:
        self._stations, self._announced = stations, False

    def arrivals(self) -> Sequence[Station]:
        announced, self._announced = self._announced, True
        return () if announced else self._stations

    def close(self) -> None:
        for station in self._stations:
            station.close()
