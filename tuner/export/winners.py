"""`winners.csv`: plain CSV, one row for each problem."""

import csv
import io

from tuner.model.names import problem_type_name
from tuner.store.records import CampaignResult


def winner_rows(campaign: CampaignResult) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for group in campaign.groups:
        for result in group.problems:
            problem, standing, best = result.problem, result.standing, result.best
            time_us = best.time_us if best else None
            baseline_us = standing.baseline.time_us if standing.baseline else None
            rows.append(
                {
                    "problem_type": problem_type_name(group.type),
                    **dict(zip(("m", "n", "batch", "k"), problem.size.mnbk, strict=True)),
                    "bias_type": str(problem.bias_type or ""),
                    "activation": str(problem.activation),
                    "target": campaign.target.name,
                    "solution": "" if standing.winner is None else group.candidates[standing.winner].short_name,
                    "time_us": time_us,
                    "gflops": problem.flops / time_us / 1e3 if time_us else None,
                    "spread": best.spread if best else None,
                    "ties": standing.ties,
                    "error": best.error if best else None,
                    "baseline_us": baseline_us,
                    "ratio": baseline_us / time_us if baseline_us and time_us else None,
                    "partial": standing.partial,
                }
            )
    return rows


def winners_csv(campaign: CampaignResult) -> str:
    rows, text = winner_rows(campaign), io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0] if rows else ())
    writer.writerows([f"{cell:.6g}" if isinstance(cell, float) else cell for cell in row.values()] for row in rows)
    return text.getvalue()
