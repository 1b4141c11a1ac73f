"""Whom a row is held against, and on which problem."""

from dataclasses import replace

from tuner.devices.protocol import Device
from tuner.devices.vendor import VendorLibrary, open_vendor_library
from tuner.model.dtypes import DataType
from tuner.model.problem import Operand, Problem, Size

_AS_OCP = {DataType.E4M3FNUZ: DataType.E4M3, DataType.E5M2FNUZ: DataType.E5M2}


def _nearest(operand: Operand, partner: Operand) -> Operand:
    """cuBLASLt takes 8-bit floats only as OCP with K contiguous, and nothing narrower on Hopper."""
    if operand.scale_block or operand.storage.bits < 8:
        dtype = partner.multiplier if partner.multiplier.bits == 16 else DataType.BF16
        return Operand(dtype, dtype, operand.k_contiguous)
    if operand.storage.is_narrow_float:
        dtype = _AS_OCP.get(operand.storage, operand.storage)
        return Operand(dtype, dtype, True)
    return operand


class Peers:
    def __init__(self, device: Device) -> None:
        self._device = device
        self.dense = open_vendor_library(device)

    def opponent(self, problem: Problem) -> tuple[VendorLibrary, Problem]:
        kind = problem.type
        twin = replace(kind, a=_nearest(kind.a, kind.b), b=_nearest(kind.b, kind.a))
        if twin == kind or self._device.info.target.dialect != "cuda":
            return self.dense, problem
        return self.dense, replace(problem, type=twin, size=Size(*problem.size.mnbk))
