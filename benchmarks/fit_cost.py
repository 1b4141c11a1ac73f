"""Fits the constants of the `hopper` estimate to measured times, and prints them beside the current ones.

python -m benchmarks.fit_cost [FOLDER ...]

A folder is a recorded grid or a run folder. It minimises the squared error in log time, with a weak pull towards the
current values. An error that all of a problem's solutions share counts once, since the estimate has mainly to rank
them. A constant that the problems do not exercise is reported as such, and keeps its value. Copy the new ones into
`Rates`, rounded.
"""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.replay import FITTING, RecordedProblem, read_recording
from tuner.families.hopper.cost import estimate_us
from tuner.families.hopper.rates import RATES, Rates
from tuner.families.hopper.spec import HopperSpec
from tuner.space.search.pool import Floats
from tuner.store.database import Store
from tuner.store.records import CampaignResult

_PULL = 0.05  # a constant that moves by a factor of e costs as much as one time that is off by e to this power
_NEAR_THE_BEST = 1.5  # slower solutions are left out: the estimate has only to rank the good ones
_DERIVATIVE_STEP = 1e-3
_LEAST_EFFECT = 1e-4  # of a constant's logarithm on any log time, below which it is not exercised
_ITERATIONS = 20
_LEAST_GAIN = 1e-4


def log_errors(rates: Rates, recorded: Sequence[RecordedProblem]) -> Floats:
    """For each problem, the mean of log(estimated / measured) near its best, and each solution's distance from that."""
    errors = []
    for one in recorded:
        slowest_us = _NEAR_THE_BEST * min(one.times.values())
        near = {candidate: time_us for candidate, time_us in one.times.items() if time_us <= slowest_us}
        own = np.log([estimate_us(candidate, one.problem, one.target, rates) / us for candidate, us in near.items()])
        errors += [own.mean(), *(own - own.mean())]
    return np.array(errors)


def hopper_times(campaign: CampaignResult) -> Iterator[RecordedProblem]:
    for group in campaign.groups:
        for result in group.problems:
            times = {group.candidates[number]: found.time_us for number, found in result.measurements.items()}
            own = {candidate: us for candidate, us in times.items() if us and isinstance(candidate.spec, HopperSpec)}
            if own:
                yield RecordedProblem(group.name, result.problem, campaign.target, own)


def fit(recorded: Sequence[RecordedProblem], start: Rates = RATES, pull: float = _PULL) -> tuple[Rates, list[str]]:
    """By Levenberg-Marquardt over the constants' logarithms. Returns also the names of those not exercised."""

    def rates_at(moves: Floats) -> Rates:
        return Rates(*(np.array(start) * np.exp(moves)).tolist())

    def residuals(moves: Floats) -> Floats:
        return np.concatenate([log_errors(rates_at(moves), recorded), pull * moves])

    count = len(start)
    moves = np.zeros(count)
    current = residuals(moves)
    damping = 1.0
    exercised = np.zeros(count, bool)
    for _ in range(_ITERATIONS):
        nudged = [residuals(moves + _DERIVATIVE_STEP * unit) for unit in np.eye(count)]
        jacobian = (np.array(nudged) - current).T / _DERIVATIVE_STEP
        exercised |= np.abs(jacobian[:-count]).max(axis=0) > _LEAST_EFFECT
        step = np.linalg.solve(jacobian.T @ jacobian + damping * np.eye(count), -jacobian.T @ current)
        tried = residuals(moves + step)
        gain = 1 - (tried @ tried) / (current @ current)
        if gain < 0:
            damping *= 4
            continue
        moves += step
        current = tried
        damping /= 4
        if gain < _LEAST_GAIN:
            break
    return rates_at(moves), [name for name, used in zip(Rates._fields, exercised, strict=True) if not used]


def _first_pick_behind(rates: Rates, one: RecordedProblem) -> float:
    picked = min(one.times, key=lambda candidate: estimate_us(candidate, one.problem, one.target, rates))
    return one.times[picked] / min(one.times.values()) - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="*", default=[FITTING])
    recorded: list[RecordedProblem] = []
    for folder in parser.parse_args().folders:
        if (folder / "grid.csv").exists():
            recorded += read_recording(folder)
        else:
            with closing(Store(folder)) as store:
                recorded += hopper_times(store.read(finals=False))  # screening times, which are all taken alike
    fitted, unused = fit(recorded)
    print(f"{'constant':<20}{'current':>10}{'fitted':>10}")
    for name, old, new in zip(Rates._fields, RATES, fitted, strict=True):
        print(f"{name:<20}{old:>10.4g}" + ("  not exercised" if name in unused else f"{new:>10.4g}"))
    for label, rates in (("current", RATES), ("fitted", fitted)):
        error = np.sqrt(np.mean(log_errors(rates, recorded) ** 2))
        behind = np.mean([_first_pick_behind(rates, one) for one in recorded])
        print(f"{label}: RMS error in log time {error:.3f}; the first pick is {behind:.1%} behind the best")


if __name__ == "__main__":
    main()
