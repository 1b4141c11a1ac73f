"""Arguments that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A Tensile config.", show_default=False)]
TargetName = Annotated[str, typer.Option("--target", help="auto, cpu, sm_90, gfx942 ...")]
GlobalParameters = Annotated[
    list[str] | None, typer.Option("--global-parameters", metavar="K=V ...", help="Overrides GlobalParameters.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AlternateFormat = Annotated[
    bool, typer.Option("--alternate-format", help="Tensile's short form: a file of sizes may follow CONFIG.")
]
StrategyName = Annotated[
    str | None,
    typer.Option("--strategy", help="exhaustive, model, random or evolve. By default exhaustive, and model for auto."),
]
MaxKernels = Annotated[int | None, typer.Option("--max-kernels", metavar="N", help="GEMM kernels in the whole run.")]

# Tensile's flags for things that are found or done here without being asked.
_IDLE_SWITCHES = ("-v", "--verbose", "--use-cache", "--short-names", "--no-merge-files")
_IDLE_OPTIONS = (
    *("--cxx-compiler", "--c-compiler", "--assembler", "--offload-bundler", "--device-enumerator", "-p", "--platform"),
    *("--code-object-version", "--runtime-language", "--prebuilt-client", "--client-lock", "--client-build-path"),
)
READS_A_CONFIG = ("run", "plan", "build", "verify")


def _is_assignment(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return bool(equals) and name.isidentifier()


def from_tensile(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """A command line in Tensile's style as Typer needs it, and the flags in it that have no effect."""
    kept: list[str] = []
    idle: list[str] = []
    rest = iter(words)
    for word in rest:
        flag = word.partition("=")[0]
        if word in _IDLE_SWITCHES or flag in _IDLE_OPTIONS:
            idle.append(flag)
            if word in _IDLE_OPTIONS:
                next(rest, None)
        elif kept[-2:-1] == ["--global-parameters"] and _is_assignment(word):
            kept += ["--global-parameters", word]
        else:
            kept += word.split("=", 1) if flag == "--global-parameters" else [word]
    return kept, idle
