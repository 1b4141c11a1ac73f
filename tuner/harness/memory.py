"""Device memory that is released together."""

from tuner.devices.protocol import Device
from tuner.model.integers import round_up

GUARD_BYTES = 4096
POISON = 0xFF  # NaN in every IEEE type


class Arena:
    def __init__(self, device: Device) -> None:
        self.device = device
        self._held: list[int] = []

    def take(self, size: int) -> int:
        self._held.append(self.device.allocate(size))
        return self._held[-1]

    def take_guarded(self, size: int) -> int:
        """Poisoned, between two poisoned bands: a stray read gives NaN, and a stray write shows."""
        address = self.take(guarded_bytes(size)) + GUARD_BYTES
        self.poison(address, size)
        return address

    def poison(self, address: int, size: int) -> None:
        self.device.fill(address - GUARD_BYTES, POISON, guarded_bytes(size))

    def close(self) -> None:
        self.device.synchronize()
        while self._held:
            self.device.release(self._held.pop())


def guarded_bytes(size: int) -> int:
    return round_up(size, 256) + 2 * GUARD_BYTES
