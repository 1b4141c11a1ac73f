"""`exhaustive` and `random`: every candidate, in an order that is fixed beforehand."""

from collections import deque
from collections.abc import Iterable

from tuner.space.search.pool import Pool


class Ordered:
    """A kernel's other candidates follow when the first of them is back."""

    def __init__(self, pool: Pool, order: Iterable[int]) -> None:
        self._kernel_of: list[int] = pool.kernels.tolist()
        self._held: dict[int, deque[int]] = {}
        for row in order:
            self._held.setdefault(self._kernel_of[row], deque()).append(row)
        self._kernels = deque(self._held)
        self._ready = deque[int]()
        self._taken = set[int]()

    def offer(self, kernel: int) -> None:
        self._ready.extend(self._held.pop(kernel, ()))

    def ask(self, new_kernel: bool) -> int | None:
        while new_kernel and self._kernels:
            if rows := self._held.get(self._kernels.popleft()):
                return rows.popleft()
        while not new_kernel and self._ready:
            if (row := self._ready.popleft()) not in self._taken:
                return row
        return None

    def take(self, row: int) -> None:
        self._taken.add(row)
        self.offer(self._kernel_of[row])

    def tell(self, row: int, time_us: float | None) -> None:
        self.offer(self._kernel_of[row])
