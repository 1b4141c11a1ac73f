"""The table that ends a run."""

from collections import Counter

from tuner.model.activations import Activation
from tuner.model.measurement import Status
from tuner.store.records import CampaignResult, GroupResult, ProblemResult

_TEXT_COLUMNS = ("bias", "activation", "solution")


def _outcome(group: GroupResult, result: ProblemResult, timed: bool) -> str:
    standing = result.standing
    if standing.winner is not None:
        return group.candidates[standing.winner].short_name + " (partial)" * standing.partial
    counts = Counter(found.status for found in result.measurements.values())
    if counts[Status.OK] and not timed:
        return f"{counts[Status.OK]} of {counts.total()} passed the check; none was timed"
    causes = ", ".join(f"{count} {status.value.replace('_', ' ')}" for status, count in counts.items())
    return f"no winner: {standing.message or causes or 'the run ended before its turn'}"


def _row(group: GroupResult, result: ProblemResult, timed: bool) -> dict[str, str]:
    problem, best, baseline = result.problem, result.best, result.standing.baseline
    time_us, baseline_us = best and best.time_us, baseline and baseline.time_us
    return {
        **dict(zip(("M", "N", "batch", "K"), map(str, problem.size.mnbk), strict=True)),
        "bias": str(problem.bias_type or ""),
        "activation": "" if problem.activation is Activation.NONE else str(problem.activation),
        "time (us)": f"{time_us:.2f}" if time_us else "",
        "GFLOP/s": f"{problem.flops / time_us / 1e3:,.1f}" if time_us else "",
        "spread": f"{best.spread:.1%}" if best and best.spread is not None else "",
        "ties": str(result.standing.ties) if best else "",
        "vendor (us)": f"{baseline_us:.2f}" if baseline_us else "",
        "ratio": f"{baseline_us / time_us:.2f}x" if baseline_us and time_us else "",
        "solution": _outcome(group, result, timed),
    }


def _aligned(rows: list[dict[str, str]]) -> list[str]:
    """Plain text that is never wrapped or cut, so that names can be copied. Empty columns are left out."""
    widths = {name: max(len(row[name]) for row in rows) for name in rows[0]}
    widths = {name: max(width, len(name)) for name, width in widths.items() if width}
    return [
        "  " + "  ".join(f"{row[n]:{'<' if n in _TEXT_COLUMNS else '>'}{w}}" for n, w in widths.items()).rstrip()
        for row in ({name: name for name in widths}, *rows)
    ]


def winners_table(campaign: CampaignResult) -> str:
    lines = []
    for group in (group for group in campaign.groups if group.problems):
        rows = [_row(group, result, campaign.settings.timing.timed) for result in group.problems]
        baselines = [result.standing.baseline for result in group.problems if result.standing.baseline]
        remarks = (": ".join(filter(None, (baseline.name, baseline.message))) for baseline in baselines)
        lines += [group.name, *_aligned(rows), *(f"  vendor: {remark}" for remark in dict.fromkeys(remarks))]
    return "\n".join(lines)
