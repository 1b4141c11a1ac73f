"""Launch values for a kernel on a size where it was not tuned."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from tuner.families.common.rules import Rejected
from tuner.families.registry import resolve
from tuner.logic.select import distance
from tuner.model.candidate import Candidate
from tuner.model.integers import ceil_div
from tuner.model.parameters import Value
from tuner.model.problem import Problem
from tuner.model.targets import Target

_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_HINTS = ("NonTemporalA", "NonTemporalB")
# What suits the caches depends on the size and hardly on the tile. The cost model sees little of it.
# It is worth 15%.
_SET_BY_THE_SIZE = (*_HINTS, "EarlyPrefetch", "DependentLaunch", "WorkGroupMapping")
_VOTERS = 4  # the nearest winners
_FEW_TILES = 8  # along an axis; with no more, an operand streams past about once
_REACH = 1.0  # in doublings: a measurement this far away counts half


def closeness(one: Problem, other: Problem) -> float:
    return 1 / (1 + (distance(one.size.mnbk, other.size.mnbk) / _REACH) ** 4)


def _relaunched(candidate: Candidate, values: Mapping[str, Value], target: Target) -> Candidate | None:
    """None where the family's rules refuse the values, or they would take another kernel."""
    with suppress(Rejected):
        other = resolve(candidate.solution.updated(values), candidate.spec.type, target)
        return other if other.spec == candidate.spec else None
    return None


def with_other_splits(candidate: Candidate, target: Target) -> Iterator[Candidate]:
    changes = ({"StreamK": 0}, *({"StreamK": 0, "GlobalSplitU": splits} for splits in _SPLITS))
    return filter(None, (_relaunched(candidate, change, target) for change in changes))


def other_launches(candidate: Candidate, examples: Sequence[Candidate], target: Target) -> list[Candidate]:
    """Its kernel under the cache hints and tile order of each example, those that change the least first."""
    same_family = (example for example in examples if example.spec.tag == candidate.spec.tag)
    changes = dict.fromkeys(
        tuple((name, one.resolved[name]) for name in _SET_BY_THE_SIZE if one.resolved[name] != candidate.resolved[name])
        for one in same_family
    )
    relaunched = (_relaunched(candidate, dict(change), target) for change in sorted(changes, key=len))
    return [other for other in dict.fromkeys(relaunched) if other and other != candidate]


def _rereads(candidate: Candidate, problem: Problem, target: Target) -> bool:
    """Whether later waves of tiles need both operands again, so that neither should leave the cache early."""
    across = ceil_div(problem.size.m, candidate.spec.tile_m)
    along = ceil_div(problem.size.n, candidate.spec.tile_n)
    return min(across, along) > _FEW_TILES and across * along > target.compute_units


def _band_that_shares_a(band: Value, candidate: Candidate, problem: Problem, target: Target) -> Value:
    """A winner with one tile along N has a band of 1. With more tiles, that would read a large A once for each."""
    size = problem.size
    outgrows_cache = problem.type.a.storage.bytes(size.m * size.k) > target.cache_bytes
    if not (outgrows_cache and isinstance(band, int) and band > 0):
        return band
    return max(band, min(ceil_div(size.n, candidate.spec.tile_n), _FEW_TILES))


def like_the_winners(
    candidate: Candidate, problem: Problem, winners: Sequence[tuple[Problem, Candidate]], target: Target
) -> Candidate:
    """With the cache hints and tile order that most of its family's nearest winners have."""
    same_family = [(closeness(problem, tuned), won) for tuned, won in winners if won.spec.tag == candidate.spec.tag]
    voters = sorted(same_family, key=lambda voter: -voter[0])[:_VOTERS]
    wanted: dict[str, Value] = {}
    for name in _SET_BY_THE_SIZE:
        votes: dict[Value, float] = defaultdict(float)
        for weight, won in voters:
            votes[won.resolved[name]] += weight
        wanted[name] = max(votes, key=votes.__getitem__, default=candidate.resolved[name])
    if _rereads(candidate, problem, target):
        wanted |= dict.fromkeys(_HINTS, 0)
    wanted["WorkGroupMapping"] = _band_that_shares_a(wanted["WorkGroupMapping"], candidate, problem, target)
    if candidate.launch.persistent > 1:  # its order decides which operand it keeps
        del wanted["WorkGroupMapping"]
    for name, value in wanted.items():
        if value != candidate.resolved[name]:
            candidate = _relaunched(candidate, {name: value}, target) or candidate
    return candidate
