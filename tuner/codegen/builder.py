"""Specs in, binaries out: through the cache, and in parallel."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from joblib import Parallel, delayed

from tuner.codegen.cache import KernelCache, default_cache_folder
from tuner.codegen.compilers import find_compiler
from tuner.codegen.compilers.base import CompileError, Compiler
from tuner.codegen.render import render
from tuner.model.canonical import digest
from tuner.model.errors import ToolError
from tuner.model.launch import Binary
from tuner.model.specs.base import KernelSpec
from tuner.model.targets import Target


@dataclass(frozen=True)
class BuildFailure:
    log: Path

    def __str__(self) -> str:
        return f"did not compile; see {self.log}"


def compile_into(cache: KernelCache, compiler: Compiler, key: str, source: str) -> bytes | BuildFailure:
    try:
        image = compiler.compile(source)
    except CompileError as error:
        return BuildFailure(cache.put_failure(key, source, str(error)))
    cache.put(key, image)
    return image


class Builder:
    def __init__(self, target: Target, cache: Path | None = None, jobs: int = -1) -> None:
        self.target = target
        self.compiler = find_compiler(target)
        self.cache = KernelCache(cache or default_cache_folder())
        self.jobs = jobs
        self.compiled: list[KernelSpec] = []  # what the cache did not hold
        self._keys: dict[KernelSpec, str] = {}

    def source(self, spec: KernelSpec) -> str:
        return render(spec, self.target)

    def key(self, spec: KernelSpec) -> str:
        if spec not in self._keys:
            self._keys[spec] = digest(self.source(spec), self.compiler.identity)
        return self._keys[spec]

    def _binary(self, spec: KernelSpec, image: bytes) -> Binary:
        return Binary(self.key(spec), spec.symbol, spec.arguments, image)

    def build(self, specs: Iterable[KernelSpec]) -> Iterator[tuple[KernelSpec, Binary | BuildFailure]]:
        """Each distinct spec once: those in the cache first, then the others in order."""
        missing = []
        for spec in dict.fromkeys(specs):
            if (image := self.cache.get(self.key(spec))) is None:
                missing.append(spec)
            else:
                yield spec, self._binary(spec, image)
        jobs = (delayed(compile_into)(self.cache, self.compiler, self.key(s), self.source(s)) for s in missing)
        built = Parallel(self.jobs if len(missing) > 1 else 1, return_as="generator", batch_size=1)(jobs)
        for spec, outcome in zip(missing, built, strict=True):
            self.compiled.append(spec)
            yield spec, outcome if isinstance(outcome, BuildFailure) else self._binary(spec, outcome)

    def require(self, specs: Iterable[KernelSpec]) -> dict[KernelSpec, Binary]:
        """For kernels that nothing works without."""
        found = {}
        for spec, outcome in self.build(specs):
            if isinstance(outcome, BuildFailure):
                raise ToolError(f"{spec.symbol} {outcome} ({self.compiler.name})")
            found[spec] = outcome
        return found
