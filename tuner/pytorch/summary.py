"""What each operation gained, as a table and as text."""

from collections.abc import Iterator, Mapping
from statistics import geometric_mean
from typing import TYPE_CHECKING, Any

from tuner.pytorch.decisions import Schedule, Span
from tuner.pytorch.records import Comparison, Operation, Way

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("operation", "places", "tokens", "pytorch_us", "tuned_us", "runs", "speedup", "eager", "compiled")
_BANDS = ((1, 16), (17, 128), (129, 1024), (1025, 1 << 31))  # of token counts: decode, large batches, prefills

Row = dict[str, Any]


def rows_of(
    comparison: Comparison, schedules: Mapping[Operation, Schedule], places: Mapping[Operation, int]
) -> Iterator[Row]:
    """One for each operation and measured token count."""
    for measured in comparison.measured:
        operation = measured.operation
        for trial in measured.trials if operation in places else ():
            if not trial.alternatives:
                continue
            span = schedules[operation].at(trial.tokens) or Span(trial.tokens, trial.tokens)
            chosen = trial.alternatives[span.graph] if span.graph else trial.original
            yield {
                "operation": str(operation),
                "places": places[operation],
                "tokens": trial.tokens,
                "pytorch_us": trial.original.device_us,
                "tuned_us": trial.library.device_us if trial.library else None,
                "runs": (span.graph or Way.ORIGINAL).value,
                "speedup": trial.original.device_us / chosen.device_us,
                "eager": (span.eager or Way.ORIGINAL).value,
                "compiled": (span.compiled or Way.ORIGINAL).value,
            }


def table_of(rows: list[Row]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, columns=COLUMNS)


def text_of(rows: list[Row], places: Mapping[Operation, int]) -> str:
    """Each operation's mean speed-up in each band of token counts."""
    bands = {}
    for low, high in _BANDS:
        if inside := [row for row in rows if low <= row["tokens"] <= high]:
            counts = [row["tokens"] for row in inside]
            bands[f"{min(counts)}..{max(counts)}"] = inside
    lines = [["speed-up over PyTorch, by tokens", "places", *bands]]
    for operation, count in places.items():
        line = [str(operation), str(count)]
        for inside in bands.values():
            speedups = [row["speedup"] for row in inside if row["operation"] == str(operation)]
            line.append(f"{geometric_mean(speedups):.2f}x" if speedups else "-")
        lines.append(line)
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines)
