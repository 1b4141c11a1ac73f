"""The `tuner` program: finds the commands, and turns errors into messages and exit statuses."""

import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

import tuner
from tuner.cli import commands
from tuner.cli.options import READS_A_CONFIG, from_tensile
from tuner.model.errors import TunerError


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
    app.callback(invoke_without_command=True)(_root)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [words[0]] if words and words[0] in names else names:
        module = import_module(f"{commands.__name__}.{name}")
        app.command(name, context_settings=getattr(module, "CONTEXT", None))(module.command)
    return app


def run_command(words: Sequence[str]) -> int:
    debug = "--debug" in words
    words = [word for word in words if word != "--debug"]
    if words and words[0] in READS_A_CONFIG:
        words, idle = from_tensile(words)
        if idle:
            print(f"no effect here: {', '.join(idle)}", file=sys.stderr)
    try:
        _application(words)(words, prog_name="tuner")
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
    sys.exit(run_command(sys.argv[1:]))
