from collections import Counter
from dataclasses import replace

import pytest

import tuner
from tuner.pytorch.records import Cost, read_comparison, write_comparison

PYTORCH = Cost(100.0, 10.0)


def rewrite_costs(folder, library, merged, pytorch=PYTORCH):
    """Which side wins depends on the machine, so tests of what runs put in costs of their own."""

    def rewritten(trial):
        costs = {"library": trial.library and library(trial), "merged": trial.merged and merged(trial)}
        return replace(trial, original=pytorch, compiled=pytorch, **costs)

    stored = read_comparison(folder)
    measured = tuple(replace(one, trials=tuple(map(rewritten, one.trials))) for one in stored.measured)
    write_comparison(folder, replace(stored, operator=Cost(0.0), measured=measured))


@pytest.fixture(scope="session")
def tune_and_win():
    """Tunes a model, and leaves a folder in which the tuned kernels win at every token count."""

    def tune(model, folder, tokens, kernels=4):
        """One kernel for each problem type. Under a time limit, a busy machine would leave shapes untuned."""

        def with_few_kernels(*arguments, **options):
            return tuner.run(*arguments, **options | {"time_limit": None, "max_kernels": kernels})

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("tuner.pytorch.tuning.run", with_few_kernels)
            patch.setattr("tuner.pytorch.timers._CPU_ROUNDS_US", 0)
            result = tuner.optimize(model, folder, tokens=tokens)
        result.undo()
        rewrite_costs(folder, library=lambda trial: Cost(50.0, 5.0), merged=lambda trial: Cost(90.0, 5.0))
        return result

    return tune


@pytest.fixture
def set_costs():
    return rewrite_costs


@pytest.fixture
def launches(monkeypatch):
    """How often the tuned kernels ran, by the kind of operation."""
    from tuner.pytorch.functions import Experts, Projections

    counts = Counter()

    def counting(tuned):
        def count(self, x, others):
            result = tuned(self, x, others)
            if result is not None:
                counts[self.operation.kind.value] += 1
            return result

        return count

    for functions in (Projections, Experts):
        monkeypatch.setattr(functions, "tuned", counting(functions.tuned))
    return counts
