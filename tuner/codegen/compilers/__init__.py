"""The compilers, and the choice among them."""

from functools import cache

from tuner.codegen.compilers.amd import find_amd_compiler
from tuner.codegen.compilers.base import Compiler
from tuner.codegen.compilers.host import find_host_compiler
from tuner.codegen.compilers.nvidia import find_nvidia_compiler
from tuner.model.targets import Target


@cache
def find_compiler(target: Target) -> Compiler:
    """The preferred compiler that knows `target`. Raises ToolError, with the fix, if there is none."""
    if target.dialect == "cuda":
        return find_nvidia_compiler(target)
    return find_amd_compiler(target) if target.dialect == "hip" else find_host_compiler(target)
