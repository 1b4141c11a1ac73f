"""Writes the YAML of logic and solution files, which is long and says the same lines over and over."""

from collections.abc import Iterable, Mapping
from typing import Any

import yaml

_NO_FOLDING = 1 << 20
_MOST_LINES_KEPT = 1 << 14


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: object) -> bool:
        """Tensile's reader knows no aliases, and the pieces of one file would repeat their names."""
        return True


def dump(value: object, flow: bool | None = None) -> str:
    """By default, only the innermost lists and mappings are written on one line."""
    text: str = yaml.dump(value, Dumper=_Dumper, default_flow_style=flow, sort_keys=False, width=_NO_FOLDING)
    return text.removesuffix("...\n")


def as_item(block: str) -> str:
    """A block of YAML as one item of a list."""
    return "- " + block[:-1].replace("\n", "\n  ") + "\n" if block else "- []\n"


def as_value(key: str, block: str) -> str:
    """A block list as the value of a top-level key."""
    return f"{key}:\n{block}" if block else f"{key}: []\n"


class MappingWriter:
    """Writes each distinct `key: value` once. PyYAML's representer is Python, and would take most of an export."""

    def __init__(self) -> None:
        self._lines: dict[tuple[object, type, str], str] = {}

    def _line(self, key: object, value: object) -> str:
        seen = (key, type(key), repr(value))
        line = self._lines.get(seen)
        if line is None:
            if len(self._lines) > _MOST_LINES_KEPT:
                self._lines.clear()
            line = self._lines[seen] = dump({key: value}, None if isinstance(value, list | dict) else False)
        return line

    def block(self, mapping: Mapping[Any, object]) -> str:
        return "".join(self._line(key, value) for key, value in mapping.items()) or "{}\n"

    def items(self, mappings: Iterable[Mapping[Any, object]]) -> str:
        return "".join(as_item(self.block(mapping)) for mapping in mappings)
