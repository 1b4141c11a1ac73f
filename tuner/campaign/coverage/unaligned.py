"""Sizes that make a library hold, checked, the variants of its fast kernels that unaligned matrices need."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuner.families.planner import planned_kernels
from tuner.model.candidate import Candidate
from tuner.model.problem import Problem, Size
from tuner.model.settings import Limits
from tuner.model.specs.base import GemmSpec, KernelSpec
from tuner.model.targets import Target

_MOST_KERNELS = 8
_ALIGNED = Size(m=1024, n=256, batch=1, k=4096)
_ODD = 2  # added to an extent: no row of 1, 2 or 4-byte elements is then a multiple of 16 bytes, and a gate's M is even


def _unaligned_problems(example: Problem) -> Iterator[Problem]:
    """With rows that are no multiple of 16 bytes in the output, in both operands, and in each operand alone."""
    size = _ALIGNED
    packed = size.for_type(example.type)
    for other in (
        replace(size, m=size.m + _ODD),
        replace(size, lda=packed.lda + _ODD, ldb=packed.ldb + _ODD),
        replace(size, lda=packed.lda + _ODD),
        replace(size, ldb=packed.ldb + _ODD),
    ):
        yield replace(example, size=replace(other, batch=example.size.batch if example.type.experts else 1))


def _spread_over_tiles(winners: Sequence[Candidate]) -> list[Candidate]:
    """One of each tile, thinned evenly from the narrowest to the widest."""
    by_tile = {(one.spec.tile_n, one.spec.tile_m): one for one in reversed(winners)}
    ordered = [by_tile[tile] for tile in sorted(by_tile)]
    if len(ordered) <= _MOST_KERNELS:
        return ordered
    return [ordered[at * (len(ordered) - 1) // (_MOST_KERNELS - 1)] for at in range(_MOST_KERNELS)]


def unaligned_trials(
    example: Problem, winners: Sequence[Candidate], main_loops: bool, target: Target, limits: Limits
) -> Iterator[tuple[Problem, list[Candidate]]]:
    """Only trials that bring a kernel which neither `example` nor an earlier trial has.

    Without `main_loops`, that may only be a kernel that prepares operands.
    """
    if example.members:
        return
    problems = list(_unaligned_problems(example))
    held: set[KernelSpec] = set(planned_kernels(((one, example) for one in winners), target, limits))
    held.update(one.spec for one in winners)

    def new_kernels(candidate: Candidate, problem: Problem) -> set[KernelSpec]:
        return set(planned_kernels([(candidate, problem)], target, limits)) - held

    with_variants = [one for one in winners if any(new_kernels(one, problem) for problem in problems)]
    candidates = _spread_over_tiles(with_variants)
    for problem in problems:
        wanted = []
        for candidate in candidates:
            new = new_kernels(candidate, problem)
            if new and (main_loops or not any(isinstance(spec, GemmSpec) for spec in new)):
                wanted.append(candidate)
                held |= new
        if wanted:
            yield problem, wanted
