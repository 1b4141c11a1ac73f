"""A plan that is bound once and then run on other tensors: only addresses and changed scalars are written."""

import copy
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, Self

from tuner.devices.protocol import Device
from tuner.model.arguments import Struct
from tuner.model.launch import TensorMap
from tuner.model.plan import Argument, MapOf, Plan, Pointer, ScalarOf
from tuner.model.problem import Scalars

_WORD = struct.Struct("Q")
_DESCRIPTOR_BYTES = 128
_DESCRIPTORS_KEPT = 4096
_PROBE_STEP = 0x10_0010  # moves an address to another page, and changes its alignment


class LoadedKernel(NamedTuple):
    handle: Any  # the device's
    layout: Struct


class Descriptors:
    """A device's TMA descriptors. Making one takes the driver longer than a launch, so they are remembered."""

    def __init__(self, device: Device, any_address: int) -> None:
        """`any_address` is of device memory, and aligned for TMA."""
        self._any_address = any_address
        self.encode = lru_cache(_DESCRIPTORS_KEPT)(device.encode)
        self._starts_with_address: dict[object, bool] = {}

    def _probe(self, description: TensorMap) -> bool:
        """Descriptors are opaque, so the driver is asked whether the address is simply their first word."""
        addresses = (self._any_address, self._any_address + _PROBE_STEP)
        first, second = (self.encode(description, address) for address in addresses)
        leading = (_WORD.unpack_from(first)[0], _WORD.unpack_from(second)[0])
        return leading == addresses and first[_WORD.size :] == second[_WORD.size :]

    def template(self, description: TensorMap) -> bytes | None:
        """One that serves any address once its first word is overwritten, if the driver's are of that kind."""
        kind = (description.dtype, description.box[0], description.swizzle)
        if kind not in self._starts_with_address:
            self._starts_with_address[kind] = self._probe(description)
        return self.encode(description, self._any_address) if self._starts_with_address[kind] else None


class AddressWrite(NamedTuple):
    """A call writes one of its addresses, plus `offset`, into a launch's arguments."""

    step: int
    start: int  # in bytes
    address: str  # the name of the variable that holds it
    offset: int
    encoder: int | None = None  # the number of the function that makes a whole descriptor of it


class PatchedPlan:
    """Steps that prepare a stored operand run on every call, since the caller may have changed that operand.

    Launches copy their arguments, so a call may follow at once; two threads may not call together.
    """

    def __init__(
        self,
        device: Device,
        descriptors: Descriptors,
        plan: Plan,
        kernels: Sequence[LoadedKernel],
        addresses: Mapping[str, str],
    ) -> None:
        """`kernels` has each step's. `addresses` names the variable that will hold each buffer's address."""
        self._device = device
        self._descriptors = descriptors
        self._steps = plan.steps
        self._kernels = kernels
        self.launches = []
        self._scalars: list[tuple[int, str, str]] = []  # the step, the path in its arguments, and the scalar
        self._encoders: list[Callable[[int], bytes]] = []
        writes = []
        for number, (step, (handle, layout)) in enumerate(zip(plan.steps, kernels, strict=True)):
            packed = bytearray(layout.size)
            slots = layout.slots
            for path, value in step.arguments.items():
                if type(value) is int or type(value) is bool:  # most are, and many are zero
                    if value:
                        layout.pack_into(packed, path, value)
                elif type(value) is Pointer:
                    writes.append(AddressWrite(number, slots[path][0], addresses[value.buffer], value.offset))
                elif type(value) is ScalarOf:
                    self._scalars.append((number, path, value.name))
                elif type(value) is MapOf:
                    write = AddressWrite(number, slots[path][0], addresses[value.pointer.buffer], value.pointer.offset)
                    if template := descriptors.template(value.description):
                        layout.pack_into(packed, path, template)
                    else:
                        write = write._replace(encoder=len(self._encoders))
                        self._encoders.append(partial(descriptors.encode, value.description))
                    writes.append(write)
                else:
                    layout.pack_into(packed, path, value)
            self.launches.append(device.prepare(handle, step.geometry, packed))
        self.writes = tuple(writes)

    def with_arguments(self, changes: Sequence[Mapping[str, Argument]]) -> Self | None:
        """A copy with other numbers and descriptors for each step. None where it would need other writes."""
        if self._encoders:
            return None
        other = copy.copy(self)
        other.launches = []
        for step, kernel, launch, changed in zip(self._steps, self._kernels, self.launches, changes, strict=True):
            if not changed.keys() <= step.arguments.keys():
                return None
            packed = bytearray(launch.arguments)
            for path, value in changed.items():
                content = self._descriptors.template(value.description) if type(value) is MapOf else value
                kernel.layout.pack_into(packed, path, content)
            other.launches.append(self._device.prepare(kernel.handle, step.geometry, packed))
        return other

    def set_scalars(self, scalars: Scalars) -> None:
        for step, path, name in self._scalars:
            self._kernels[step].layout.pack_into(self.launches[step].arguments, path, getattr(scalars, name))

    def names(self) -> dict[str, object]:
        """What the lines of `write_statement` and `launch_statement` refer to."""
        names: dict[str, object] = {f"encode{number}": encode for number, encode in enumerate(self._encoders)}
        for number, launch in enumerate(self.launches):
            packed = launch.arguments
            names[f"bytes{number}"] = packed
            names[f"words{number}"] = memoryview(packed)[: len(packed) // _WORD.size * _WORD.size].cast("Q")
            names[f"launch{number}"] = launch.__call__
        return names


def write_statement(write: AddressWrite) -> str:
    address = f"{write.address} + {write.offset}" if write.offset else write.address
    if write.encoder is None:
        return f"words{write.step}[{write.start // _WORD.size}] = {address}"
    return f"bytes{write.step}[{write.start}:{write.start + _DESCRIPTOR_BYTES}] = encode{write.encoder}({address})"


def launch_statement(step: int) -> str:
    return f"launch{step}(stream)"
