"""CSV cells that a spreadsheet shows as text, and never runs."""

import re
from collections.abc import Iterable

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    if not isinstance(value, str):
        return "" if value is None else str(value)
    value = "'" + value if _FORMULA.match(value) else value
    return '"' + value.replace('"', '""') + '"' if re.search('[,;"\r\n]', value) else value


def csv_text(rows: Iterable[Iterable[object]], separator: str = ",") -> str:
    """Tensile's separator has two characters, which the csv module cannot write."""
    return "".join(separator.join(map(_cell, row)) + "\n" for row in rows)


def cell_text(cell: object) -> str:
    """The text that a cell was written from."""
    text = "" if cell is None else str(cell)
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
