# mypy: ignore-errors
"""A plain square TN GEMM in Triton, whose kernels cannot carry Python's type annotations."""

import triton
import triton.language as tl


@triton.jit
def gemm(a, b, d, size, TILE_M: tl.constexpr, TILE_N: tl.constexpr, DEPTH: tl.constexpr):
    across = size // TILE_M
    rows = tl.program_id(0) % across * TILE_M + tl.arange(0, TILE_M)
    columns = tl.program_id(0) // across * TILE_N + tl.arange(0, TILE_N)
    steps = tl.arange(0, DEPTH)
    sums = tl.zeros((TILE_M, TILE_N), tl.float32)
    for k in range(0, size, DEPTH):
        left = tl.load(a + rows[:, None] * size + (k + steps)[None, :])
        right = tl.load(b + columns[None, :] * size + (k + steps)[:, None])
        sums = tl.dot(left, right, sums)
    tl.store(d + rows[:, None] * size + columns[None, :], sums.to(tl.bfloat16))
