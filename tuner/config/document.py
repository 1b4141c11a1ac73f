"""YAML or JSON as a tree of nodes. It is built from the parser's events, so no tag ever makes an object."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from tuner.config import limits
from tuner.config.node import Node, shortened
from tuner.model.errors import InputError

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_PLAIN_TAGS = frozenset(
    {None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map"))}
)
_MERGE_KEY = "<<"
# What a file picks up in an editor or on a web page, and YAML's own messages do not name.
_ADVICE = {"\t": "indent with spaces, not tabs", "\u00a0": "replace the no-break spaces", "```": "remove the ``` lines"}


class _Composer:
    """An alias shares its anchor's nodes, and is charged for them as if they had been written out."""

    def __init__(self, events: Iterator[Any], source: str, numbered: bool) -> None:
        self.events, self.source, self.numbered = events, source, numbered
        self.anchors: dict[str, tuple[Node, int, int]] = {}  # with the values that it holds, and its depth
        self.values = 0
        self.deepest = 0

    def documents(self) -> Iterator[Node]:
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                yield self.node(event, 0)

    def node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1 if self.numbered else 0
        if type(event) is yaml.AliasEvent:
            if event.anchor not in self.anchors:
                raise Node(None, self.source, line).error(f"*{event.anchor} has no finished anchor above it")
            node, values, height = self.anchors[event.anchor]
            self.charge(values, depth + height, line)
            return node
        if event.tag not in _PLAIN_TAGS:
            raise Node(None, self.source, line).error(f"the tag {shortened(event.tag)} is not allowed: only plain data")
        if event.anchor is None:
            return self.content(event, depth, line)
        if len(self.anchors) >= limits.ANCHORS:
            raise Node(None, self.source, line).error(f"more than the limit of {limits.ANCHORS:,} anchors")
        values, deepest, self.deepest = self.values, self.deepest, depth
        node = self.content(event, depth, line)
        self.anchors[event.anchor] = node, self.values - values, self.deepest - depth
        self.deepest = max(deepest, self.deepest)
        return node

    def content(self, event: Any, depth: int, line: int) -> Node:
        if type(event) is yaml.ScalarEvent:
            self.charge(1 + len(event.value) // limits.VALUE_LENGTH, depth, line)
            return Node(None if event.value in _NULLS and not event.style else event.value, self.source, line)
        self.charge(1, depth, line)
        children = []
        while not isinstance(child := next(self.events), yaml.CollectionEndEvent):
            children.append(self.node(child, depth + 1))
        return Node(children if type(event) is yaml.SequenceStartEvent else _mapping(children), self.source, line)

    def charge(self, values: int, depth: int, line: int) -> None:
        self.values += values
        if self.values > limits.VALUES:
            message = f"more than the limit of {limits.VALUES:,} values, with aliases expanded"
            raise Node(None, self.source, line).error(message)
        if depth > self.deepest:
            self.deepest = depth
            if depth > limits.NESTING:
                raise Node(None, self.source, line).error(f"nested deeper than the limit of {limits.NESTING} levels")


def _mapping(children: list[Node]) -> dict[str, Node]:
    """The last of a repeated key wins; written keys win over merged ones, and an earlier merge over a later."""
    written: dict[str, Node] = {}
    merged: dict[str, Node] = {}
    for key, item in zip(children[::2], children[1::2], strict=True):
        if key.value == _MERGE_KEY:
            for base in item.items():
                merged = base.mapping("what << merges") | merged
        else:
            written[key.text("a key")] = key.holding(item.value)
    return merged | written


def decoded(content: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32. A stray byte of another encoding spoils only its own place."""
    return content.decode(json.detect_encoding(content), errors="replace")


def _advice(content: str | bytes, line: int) -> str:
    lines = (decoded(content) if isinstance(content, bytes) else content).split("\n", line)[max(line - 2, 0) : line]
    return "".join(f"; {advice}" for mark, advice in _ADVICE.items() if any(mark in text for text in lines))


def parse_document(content: str | bytes, source: str, numbered: bool = True) -> Node:
    """`numbered` is off for a value from the command line, whose messages have no line."""
    try:
        documents = _Composer(yaml.parse(content, _LOADER), source, numbered).documents()
        filled = (document for document in documents if document.value is not None)
        first = next(filled, Node(None, source, int(numbered)))
        if second := next(filled, None):
            raise second.error("a second document starts here, after ---; a file holds one")
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        started = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        place = Node(None, source, mark.line + 1 if mark and numbered else 0)
        raise place.error(f"not valid YAML: {error.problem}{started}{_advice(content, place.line)}") from None
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1 if isinstance(content, bytes) else 0
        raise Node(None, source, line).error(f"not UTF-8 or UTF-16 text ({error.reason}); save it as UTF-8") from None
    except UnicodeError:
        raise InputError(f"{source}: holds a character that is not valid Unicode") from None
    return first


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            content = stream.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > limits.FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {limits.FILE_BYTES >> 20} MiB")
    return content


def read_document(path: Path) -> Node:
    return parse_document(read_bytes(path), str(path))
