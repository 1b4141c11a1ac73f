"""YAML as a tree that remembers its lines, with typed access that fails with file and line."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import yaml

from tuner.model.errors import InputError

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False, "yes": True, "no": False, "on": True, "off": False}


def did_you_mean(word: str, known: Iterable[str]) -> str:
    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=0.75)
    return f"; did you mean {spellings[close[0]]}?" if close else ""


@dataclass(frozen=True)
class Node:
    """A scalar stays text until its reader says which type it wants."""

    value: "str | list[Node] | dict[str, Node] | None"
    where: str

    def error(self, message: str) -> InputError:
        return InputError(f"{self.where}: {message}")

    def mapping(self, what: str) -> "dict[str, Node]":
        if not isinstance(self.value, dict | None):
            raise self.error(f"{what} must be a mapping")
        return self.value or {}

    def items(self) -> "list[Node]":
        """A lone value counts as a list of one."""
        return self.value if isinstance(self.value, list) else [] if self.value is None else [self]

    def text(self, what: str) -> str:
        if not isinstance(self.value, str):
            raise self.error(f"{what} must be a single value")
        return self.value

    def boolean(self, what: str) -> bool:
        if self.text(what).lower() not in _BOOLEANS:
            raise self.error(f"{what} must be true or false, not {self.value}")
        return _BOOLEANS[self.text(what).lower()]

    def number(self, what: str) -> float:
        try:
            return float(self.text(what))
        except ValueError:
            raise self.error(f"{what} must be a number, not {self.value}") from None

    def integer(self, what: str, or_boolean: bool = False) -> int:
        if or_boolean and self.text(what).lower() in _BOOLEANS:
            return int(self.boolean(what))
        try:
            return int(self.text(what))
        except ValueError:
            raise self.error(f"{what} must be an integer, not {self.value}") from None


def _convert(node: yaml.Node, name: str, line: int | None = None) -> Node:
    where = f"{name}:{(node.start_mark.line if line is None else line) + 1}"
    if isinstance(node, yaml.SequenceNode):
        return Node([_convert(item, name) for item in node.value], where)
    if isinstance(node, yaml.MappingNode):
        return Node({str(key.value): _convert(item, name, key.start_mark.line) for key, item in node.value}, where)
    return Node(None if node.tag.endswith(":null") else node.value, where)


def parse_document(content: str | bytes, name: str) -> Node:
    try:
        root = yaml.compose(content, _LOADER)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(f"{name}:{mark.line + 1 if mark else 1}: {getattr(error, 'problem', error)}") from None
    return _convert(root, name) if root else Node(None, f"{name}:1")


def read_document(path: Path) -> Node:
    try:
        return parse_document(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
