"""hipBLASLt's logs: bench commands (`HIPBLASLT_LOG_MASK=32`) and profile items (64), among any other output.

The YAML lists that `hipblaslt-bench --yaml` takes have a profile's items, in any layout.
"""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tuner.config import limits
from tuner.config.document import parse_document, read_document
from tuner.config.findings import Findings, Section
from tuner.config.node import Node, shortened
from tuner.config.workload.call import Call, read_call
from tuner.config.workload.flags import FLAGS, key_of, parse_words
from tuner.model.errors import InputError

_COMMAND = "hipblaslt-bench"
_START = re.compile(rf"{_COMMAND}(?:\.exe)?(?=\s+-)|\{{\s*\"?(?:function|call_count)\"?\s*:")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_DOCUMENTS = (".yaml", ".yml", ".json")


class Logged(NamedTuple):
    calls: int
    keys: dict[str, Node]  # of its first entry


def _scanned(path: Path) -> Iterator[tuple[int, str]]:
    """Each entry from its first word, so that a time stamp or a rank's prefix does not tell two apart."""
    try:
        with (Path("/dev/stdin") if str(path) == "-" else path).open("rb") as stream:
            text = io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), errors="replace")
            number, held = 1, ""
            for line in iter(partial(text.readline, limits.LOG_LINE), ""):
                if line.endswith("\\\n") and len(held) < limits.LOG_LINE:  # a command in a shell script goes on
                    held += line[:-2] + " "
                elif held or _COMMAND in line or "matmul" in line:
                    whole, held = _COLOUR.sub("", held + line).replace("\u00a0", " "), ""
                    starts = [match.start() for match in _START.finditer(whole)]
                    for start, end in zip(starts, [*starts[1:], None], strict=False):
                        if whole[start] != "{" or "matmul" in whole[start:end]:
                            yield number, whole[start:end].strip()
                number += line.endswith("\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _entries(path: Path) -> Iterator[tuple[int, str]]:
    """With their lines. A file that is named as YAML may still be a log: torn, mixed or too long for a document."""
    with suppress(InputError):
        items = read_document(path).items() if path.suffix.lower() in _DOCUMENTS else []
        if items and all(isinstance(item.value, dict) and {"M", "m"} & item.value.keys() for item in items):
            return ((item.line, item.flow()) for item in items)
    return _scanned(path)


def _keys(entry: str, place: Node) -> dict[str, Node]:
    if entry.startswith("{"):
        if "}" not in entry:
            raise place.error("the entry is cut short")
        try:
            item = parse_document(entry[: entry.index("}") + 1], "", numbered=False).mapping("an entry")
        except InputError:
            raise place.error("the entry is not valid YAML") from None
        return {key_of(name): _moved(node, place) for name, node in item.items()}
    keys = parse_words(re.split(r"\s[#|>;]", entry)[0].split()[1:], place).mapping("a command")
    # hipBLASLt itself writes strides before the types, and always the compute type.
    if "api_method" in keys and "compute_type" not in keys and ("lda" in keys or "precision" not in keys):
        raise place.error("the entry is cut short")
    return keys


def _moved(node: Node, place: Node) -> Node:
    return place.holding([_moved(item, place) for item in node.value] if isinstance(node.value, list) else node.value)


def _read(entry: str, place: Node, fnuz: bool, unknown: dict[str, None]) -> tuple[Call, Logged]:
    given = _keys(entry, place)
    if not given.keys() >= set("mnk"):
        raise place.error("the entry lacks M, N or K")
    unknown.update(dict.fromkeys(name for name in given if name.lower() not in FLAGS and name != "call_count"))
    keys = Section("an entry", place.holding(given), Findings())
    count = keys.integer("call_count", 1)
    return read_call(keys, fnuz, any_stride=True), Logged(count, given)


def _distinct_entries(path: Path) -> Iterator[tuple[str, Node, int]]:
    """Each with its first place, and how often it stands in the file."""
    repeats: Counter[str] = Counter()
    lines: dict[str, int] = {}
    held = 0
    for number, entry in _entries(path):
        repeats[entry] += 1
        if entry not in lines:
            lines[entry], held = number, held + len(entry)
            if len(lines) > limits.LOG_ENTRIES or held > limits.LOG_BYTES:
                most = f"{limits.LOG_ENTRIES:,} distinct entries, or {limits.LOG_BYTES >> 20} MiB of them"
                raise InputError(f"{path}:{number}: more than the limit of {most}")
    return ((entry, Node(None, str(path), lines[entry]), count) for entry, count in repeats.items())


def read_log(path: Path, notes: list[str], fnuz: bool = False) -> dict[Call, Logged]:
    """An entry that cannot be read is skipped and noted, as logs are often torn."""
    first_keys: dict[Call, dict[str, Node]] = {}
    commands: Counter[Call] = Counter()
    items: Counter[Call] = Counter()
    unknown: dict[str, None] = {}
    faults = []
    for entry, place, count in _distinct_entries(path):
        try:
            call, logged = _read(entry, place, fnuz, unknown)
        except InputError as error:
            faults.append(str(error).splitlines()[0])
        else:
            (items if entry.startswith("{") else commands)[call] += count * logged.calls
            first_keys.setdefault(call, logged.keys)
    if not commands and not items:
        advice = f"{path}: no hipBLASLt call; run the workload with HIPBLASLT_LOG_MASK=32 or 64"
        raise InputError("\n".join(faults[:5]) or advice)
    notes += [f"skipped {fault}" for fault in faults[:5]]
    notes += [f"skipped {len(faults) - 5} more entries"] * (len(faults) > 5)
    notes += [f"{path}: ignored the unknown keys {', '.join(map(shortened, list(unknown)[:10]))}"] * bool(unknown)
    # The larger count: with both masks set, each call is logged in both forms.
    return {call: Logged(max(commands[call], items[call]), keys) for call, keys in first_keys.items()}


def count_calls(path: Path, notes: list[str]) -> Counter[Call]:
    return +Counter({call: logged.calls for call, logged in read_log(path, notes).items()})
