"""A bench in a process of its own, so that a fault or a hang costs one candidate."""

import multiprocessing
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from tuner.campaign.bench import Bench
from tuner.model.errors import DeviceError
from tuner.model.measurement import Status


class WorkerLost(Exception):
    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


def _serve(connection: Connection, make_bench: Callable[[], Bench]) -> None:
    bench = None
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            bench = bench or make_bench()
            connection.send(getattr(bench, method)(*arguments))
        except Exception as error:
            connection.send(error)


class Worker:
    def __init__(self, make_bench: Callable[[], Bench]) -> None:
        self._make_bench = make_bench
        self._running: tuple[BaseProcess, Connection] | None = None

    def call(self, method: str, *arguments: object, timeout_s: float) -> Any:
        if self._running is None:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            started = context.Process(target=_serve, args=(theirs, self._make_bench), daemon=True)
            started.start()
            theirs.close()
            self._running = (started, ours)
        process, connection = self._running
        try:
            connection.send((method, arguments))
            if not connection.poll(timeout_s):
                self.close()
                raise WorkerLost(Status.TIMED_OUT, f"did not end in {timeout_s:.0f} s")
            answer = connection.recv()
        except (EOFError, ConnectionError):
            self.close()
            raise WorkerLost(Status.CRASHED, f"the worker died with status {process.exitcode}") from None
        if isinstance(answer, DeviceError):
            self.close()
            raise WorkerLost(Status.CRASHED, str(answer))
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        if self._running:
            process, connection = self._running
            connection.close()
            process.kill()
            process.join()
            self._running = None
