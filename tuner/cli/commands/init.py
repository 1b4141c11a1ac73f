"""`tuner init`."""

import re
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from tuner.config.node import Node, shortened
from tuner.config.workload.call import Call
from tuner.config.workload.log import count_calls
from tuner.config.workload.shapes import read_shapes, shape_call
from tuner.config.workload.writer import write_config
from tuner.files import shipped, write_atomically
from tuner.model.errors import InputError

_PLACE = Node(None, "tuner init")


def _example(name: str) -> str:
    examples = {path.stem: path for path in sorted(shipped("problem_configs").glob("*.yaml"))}
    if name.removesuffix(".yaml") not in examples:
        raise InputError(f"{shortened(name)} is not an example; the examples are {', '.join(examples)}")
    return examples[name.removesuffix(".yaml")].read_text(encoding="utf-8")


def _shapes(m: str | None, n: str | None, k: str | None, sizes: list[str]) -> list[dict[str, Node]]:
    found = [re.split(r"\s*[xX,]\s*", size.strip()) for size in sizes]
    if wrong := next((size for size, parts in zip(sizes, found, strict=True) if len(parts) != 3), None):
        raise InputError(f"--size takes MxNxK, not {shortened(wrong)}")
    if m and n and k:
        found.append([m, n, k])
    elif m or n or k:
        raise InputError("-m, -n and -k go together")
    return [dict(zip("mnk", map(_PLACE.holding, parts), strict=True)) for parts in found]


def command(
    file: Annotated[Path | None, typer.Argument(help="Where to write; standard output by default.")] = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="The same as FILE.")] = None,
    example: Annotated[
        str | None, typer.Option(metavar="NAME", help="A shipped example; quickstart by default.")
    ] = None,
    from_log: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A hipBLASLt log, or - for standard input. May be repeated."),
    ] = None,
    from_csv: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A table with the columns M, N, K. May be repeated.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Keep this many problems, by calls x flops.")
    ] = None,
    size: Annotated[list[str] | None, typer.Option(metavar="MxNxK", help="One size. May be repeated.")] = None,
    m: Annotated[
        str | None, typer.Option("-m", metavar="M", help="Rows of D: a linear layer's output features.")
    ] = None,
    n: Annotated[str | None, typer.Option("-n", metavar="N", help="Columns of D: its tokens.")] = None,
    k: Annotated[str | None, typer.Option("-k", metavar="K", help="The summed dimension: its input features.")] = None,
    batch: Annotated[str | None, typer.Option(metavar="COUNT", help="Matrices in the batch.")] = None,
    dtype: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help="Of A and B: bf16 (the default), f16, f32, fp8 ...")
    ] = None,
    out_type: Annotated[str | None, typer.Option(metavar="TYPE", help="Of C and D.")] = None,
    transpose: Annotated[
        str | None, typer.Option(metavar="XY", help="TN (the default, a linear layer), NN, NT or TT.")
    ] = None,
    bias: Annotated[bool, typer.Option("--bias", help="Add a bias.")] = False,
    activation: Annotated[str | None, typer.Option(metavar="NAME", help="relu, gelu, silu ...")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a commented config: from an example, from sizes, from a table of shapes or from a hipBLASLt log."""
    options = {"batch_count": batch, "precision": dtype, "d_type": out_type, "transpose": transpose}
    options |= {"bias_vector": "1" if bias else None, "activation_type": activation}
    given = {name: _PLACE.holding(value) for name, value in options.items() if value is not None}
    defaults = {"precision": _PLACE.holding("bf16"), "transpose": _PLACE.holding("TN")} | given
    shapes, files = _shapes(m, n, k, size or []), [*(from_log or ()), *(from_csv or ())]
    if file and output:
        raise InputError("name the file to write once: as FILE or with -o")
    if given and not (shapes or from_csv):
        raise InputError("types, transposes and an epilogue need sizes: give -m -n -k, --size or --from-csv")
    if example and (shapes or files):
        raise InputError("--example goes with no sizes, table or log")

    notes: list[str] = []
    calls: Counter[Call] = Counter(shape_call(defaults, shape, _PLACE) for shape in shapes)
    for path in from_log or ():
        calls += count_calls(path, notes)
    for path in from_csv or ():
        calls += read_shapes(path, defaults, notes)
    origin = "Written by tuner init" + " from " * bool(files) + ", ".join(path.name for path in files) + "."
    text = write_config(calls, origin, top) if shapes or files else _example(example or "quickstart")

    destination = file or output
    if destination is None:
        print(text, end="")
    elif destination.is_dir():
        raise InputError(f"{destination} is a folder; name the file to write")
    elif destination.exists() and not force:
        raise InputError(f"{destination} exists; --force replaces it")
    else:
        write_atomically(destination, text)
        notes.append(f"wrote {destination}")
    for note in notes:
        print(note, file=sys.stderr)
