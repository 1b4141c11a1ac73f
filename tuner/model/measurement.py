"""What measuring one candidate on one problem gave."""

from dataclasses import dataclass
from enum import Enum


class Status(Enum):
    OK = "ok"  # passed the full check
    WRONG = "wrong"
    CRASHED = "crashed"
    TIMED_OUT = "timed_out"
    NOT_BUILT = "not_built"
    SKIPPED = "skipped"  # it does not take this size, or does not fit the device


@dataclass(frozen=True)
class Measurement:
    status: Status
    time_us: float | None = None  # the median of one whole plan; None where nothing was timed
    spread: float | None = None  # the samples' interquartile range over their median
    error: float | None = None  # relative Frobenius error on random data
    message: str = ""
    stopped_early: bool = False  # a clear loser, with fewer samples
    clock_mhz: float | None = None
    power_w: float | None = None
    control_us: float | None = None  # the control kernel's time just then: a high one shows a disturbed device
    flushed_us: float | None = None  # with the instruction cache flushed, where the config asks for both ways
