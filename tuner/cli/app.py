"""The `tuner` program: finds the commands, and turns errors into messages and exit statuses."""

import io
import pkgutil
import shlex
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

import tuner
from tuner.cli import commands
from tuner.cli.help import PlainCommand
from tuner.cli.tensile_flags import from_tensile
from tuner.model.errors import InputError, TunerError

_CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 120}


def _root(
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks.")] = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Generate, check and time the GEMM kernels that a Tensile config describes."""
    if version:
        print(f"gemm-tuner {tuner.__version__}")


def _application(words: Sequence[str]) -> typer.Typer:
    """Only the command that is asked for is imported."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(invoke_without_command=True, context_settings=_CONTEXT)(_root)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [words[0]] if words and words[0] in names else names:
        module = import_module(f"{commands.__name__}.{name}")
        context = getattr(module, "CONTEXT", None)
        app.command(name, cls=PlainCommand, context_settings=context, short_help=module.command.__doc__)(module.command)
    return app


def _run(words: list[str]) -> None:
    if words[:1] == ["help"]:
        words = [*words[1:2], "--help"]
    if words and words[0].lower().endswith((".yaml", ".yml", ".json")):
        raise InputError(f"name a command first, as in `tuner run {shlex.join(words)}`")
    words, idle = from_tensile(words)
    if idle:
        print(f"no effect here: {', '.join(idle)}", file=sys.stderr)
    _application(words)(words, prog_name="tuner")


def run_command(words: Sequence[str]) -> int:
    debug = "--debug" in words
    try:
        _run([word for word in words if word != "--debug"])
    except SystemExit as done:
        return done.code if isinstance(done.code, int) else 0
    except (TunerError, OSError) as error:
        if debug:
            raise
        for line in str(error).splitlines():  # an indented line belongs to the one before
            print(line if line.startswith(" ") else f"error: {line}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale lacks must not cost the results
    try:
        sys.exit(run_command(sys.argv[1:]))
    except Exception as error:
        if "--debug" in sys.argv:
            raise
        print(f"error: a fault in gemm-tuner itself: {error!r}; --debug shows where", file=sys.stderr)
        sys.exit(2)
