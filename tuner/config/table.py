"""A CSV file, as a program wrote it or as a spreadsheet saved it again."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tuner.config.document import decoded, read_bytes
from tuner.config.node import Node, shortened
from tuner.model.errors import InputError

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 50  # that may stand above the header
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.])\d{3}(\1\d{3})*")
_GAP = re.compile(r"(?<=\d)[' \u00a0\u202f\u2019](?=\d{3}(?!\d))")  # between thousands, and never a decimal mark


@dataclass(frozen=True)
class Row:
    cells: list[Node]  # one for each column; an empty cell holds None
    where: str


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[Row]
    decimal_comma: bool

    def number(self, node: Node, what: str) -> float:
        text = _GAP.sub("", node.text(what))
        if "," in text and "." in text:  # the later mark is the decimal one
            text = text.replace(min(",.", key=text.rindex), "")
        elif "," in text and not self.decimal_comma and _GROUPED.fullmatch(text):
            text = text.replace(",", "")
        return node.holding(text.replace(",", ".")).number(what)

    def integer(self, node: Node, what: str, least: int = 0, most: int = 1 << 62) -> int:
        """Takes thousands separators, but not where `4.000` could as well be four."""
        text = _GAP.sub("", node.text(what))
        if grouped := _GROUPED.fullmatch(text):
            if grouped[1] == (decimal := "," if self.decimal_comma else ".") and text.count(decimal) == 1:
                raise node.error(f"{what} is {shortened(text)}, which is ambiguous; write it without a separator")
            text = text.replace(grouped[1], "")
        return node.holding(text.replace(",", ".")).integer(what, least, most)


def read_text(path: Path) -> str:
    content = read_bytes(path)
    if content.startswith(b"PK\x03\x04"):
        raise InputError(f"{path}: a workbook or an archive; save the sheet as CSV")
    return decoded(content)


def _records(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: not valid CSV: {error}") from None


def _row(cells: list[str], width: int, path: Path, line: int) -> Row:
    if any(cells[width:]):
        raise InputError(f"{path}:{line}: {len(cells)} cells, but the header has {width}")
    padded = cells[:width] + [""] * (width - len(cells))
    return Row([Node(cell or None, str(path), line) for cell in padded], f"{path}:{line}")


def read_table(path: Path, is_header: Callable[[list[str]], bool], wanted: str = "the expected columns") -> Table:
    """The header is the first row that `is_header` accepts, and it decides the delimiter. Its repeats are dropped."""
    text = read_text(path)
    for delimiter in _DELIMITERS:
        records = _records(text, delimiter, path)
        header = next((cells for _, cells in itertools.islice(records, _TITLE_ROWS) if is_header(cells)), None)
        if header is not None:
            rows = [_row(cells, len(header), path, line) for line, cells in records if cells != header]
            return Table(header, rows, decimal_comma=delimiter == ";")
    raise InputError(f"{path}: no header row with {wanted}")
