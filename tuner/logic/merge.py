"""Merging logic files of one problem type. The order of the inputs matters only where scores cannot be compared."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tuner.logic.records import Entry, Logic, LogicSolution, extents
from tuner.model.errors import InputError

_Choice = tuple[Entry, LogicSolution]
_Table = dict[tuple[int, ...], _Choice]


def mismatch(first: Logic, second: Logic) -> str | None:
    """Why two files cannot be one."""
    if first.architecture != second.architecture:
        return f"one is for {first.architecture} and the other for {second.architecture}"
    if first.compute_units and second.compute_units and first.compute_units != second.compute_units:
        return f"one is for {first.compute_units} compute units and the other for {second.compute_units}"
    ours, theirs = first.definition, second.definition
    differences = [f"{name} is {ours[name]!r} and {theirs[name]!r}" for name in ours if ours[name] != theirs[name]]
    return f"their problem types differ: {', '.join(differences)}" if differences else None


def _with_defaults(logic: Logic) -> Logic:
    """Each solution spelled out, so that it means the same under another file's DefaultSolution."""
    if not logic.defaults:
        return logic
    solutions = (LogicSolution.of({**logic.defaults, **one.keys}, one.origin) for one in logic.solutions)
    return replace(logic, solutions=tuple(solutions), defaults=None)


def _rank(choice: _Choice) -> tuple[object, ...]:
    """Equal scores are settled by content, never by order."""
    entry, solution = choice
    return entry.score, entry.size, solution


def _table(logic: Logic) -> _Table:
    """Leading dimensions play no part in a look-up, so a size has one entry."""
    table: _Table = {}
    for entry in logic.table:
        size, choice = extents(entry.size), (entry, logic.solutions[entry.solution])
        table[size] = max(table.get(size, choice), choice, key=_rank)
    return table


def _why_not_comparable(held: _Choice, offered: _Choice) -> str | None:
    if held[1].origin != offered[1].origin:
        return f"scores of ({held[1].origin}) and of ({offered[1].origin}) cannot be compared"
    return "a score of 0 cannot be compared" if min(held[0].score, offered[0].score) <= 0 else None


def _content(table: _Table) -> dict[tuple[int, ...], object]:
    return {size: _rank(choice) for size, choice in table.items()}


def _device_names(logics: Sequence[Logic]) -> object:
    lists = [logic.device_names for logic in logics if isinstance(logic.device_names, list)]
    if len(lists) < len(logics) or all(names == lists[0] for names in lists):
        return logics[0].device_names
    return sorted({str(name) for names in lists for name in names})


def _assemble(logics: Sequence[Logic], table: _Table) -> Logic:
    chosen = [table[size] for size in sorted(table)]
    used = [solution for _, solution in chosen]
    used += sorted(solution for logic in logics if not logic.table for solution in logic.solutions)  # FreeSize
    positions = {solution: position for position, solution in enumerate(dict.fromkeys(used))}
    return replace(
        logics[0],
        device_names=_device_names(logics),
        solutions=tuple(replace(solution, index=position) for solution, position in positions.items()),
        table=tuple(replace(entry, solution=positions[solution]) for entry, solution in chosen),
    )


def merge_logic(inputs: Sequence[tuple[str, Logic]], force: bool = False) -> tuple[Logic, list[str]]:
    """`inputs` are files with their names. With `force` the later input wins every size. Also returns notes."""
    for name, logic in inputs[1:]:
        if reason := mismatch(inputs[0][1], logic):
            raise InputError(f"{inputs[0][0]} and {name} cannot be merged into one file: {reason}")
    logics = [logic for _, logic in inputs]
    if any(logic.defaults != logics[0].defaults for logic in logics):
        logics = [_with_defaults(logic) for logic in logics]
    merged: _Table = {}
    notes = []
    for (name, _), logic in zip(inputs, logics, strict=True):
        kept: Counter[str] = Counter()
        for size, offered in _table(logic).items():
            held = merged.setdefault(size, offered)
            if force:
                merged[size] = offered
            elif not (reason := _why_not_comparable(held, offered)):
                merged[size] = max(held, offered, key=_rank)
            elif held[1] != offered[1]:
                kept[reason] += 1
        notes += [
            f"{name}: {count} known size{' keeps its' if count == 1 else 's keep their'} entry, as {reason}; "
            "--force takes the new one"
            for reason, count in kept.items()
        ]
    others = {name: value for logic in reversed(logics) for name, value in logic.others.items()}
    if logics[0].table and _content(_table(logics[0])) == _content(merged) and all(one.table for one in logics):
        return replace(logics[0], others=others, device_names=_device_names(logics)), notes  # nothing is renumbered
    return replace(_assemble(logics, merged), others=others), notes
