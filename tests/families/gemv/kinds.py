"""A problem and its parameters for each kind of `gemv` kernel."""

from tests.harness.support import T, kind_of
from tuner.model.activations import Activation
from tuner.model.problem import Operand, Problem, Size


def linear(m, n, k, dtype=T.BF16, batch=1, activation=Activation.NONE, **features):
    operand = Operand(dtype, dtype, True)
    problem_type = kind_of(operand, operand, dtype, **features)
    return Problem(problem_type, Size(m, n, batch, k).for_type(problem_type), activation=activation)


def gated(m, n, k, gate):
    return linear(m, n, k, activation=Activation.SILU, gate=gate, use_beta=False, activation_set="all", bias=1)


def tile(rows, columns, **more):
    return {"MatrixInstruction": (rows, columns), **more}


KINDS = {
    "whole passes": (linear(6, 1, 4096), tile(2, 1, NonTemporalA=4)),
    "a ragged last pass and ragged tiles": (linear(7, 5, 2048 + 520), tile(4, 4, WorkGroup=(1, 1, 64))),
    "less K than threads": (linear(5, 2, 24, T.F16), tile(1, 2, WorkGroup=(1, 1, 256))),
    "batches of f32": (linear(5, 3, 1028, T.F32, batch=3), tile(2, 8, DepthU=512)),
    "a gate in halves": (gated(10, 3, 1032, "halves"), tile(4, 2)),
    "an interleaved gate": (gated(10, 1, 1032, "interleaved"), tile(2, 1)),
}
