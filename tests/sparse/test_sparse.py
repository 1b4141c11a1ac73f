"""Each test runs on the host's NumPy code, and on the device kernels built for the processor."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from tuner import TunerError, sparse
from tuner.codegen.builder import Builder
from tuner.model.specs.sparse import SparseSpec
from tuner.model.targets import TARGETS
from tuner.sparse import api
from tuner.sparse.device import kernels_for

TYPES = [np.float16, ml_dtypes.bfloat16, np.int8, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2fnuz]
# By which elements are non-zero: the positions that hipSPARSELt keeps.
KEPT = {
    "....": (2, 3), "X...": (0, 3), ".X..": (1, 3), "..X.": (2, 3), "...X": (2, 3), "XX..": (0, 1),
    "X.X.": (0, 2), "X..X": (0, 3), ".XX.": (1, 2), ".X.X": (1, 3), "..XX": (2, 3),
}  # fmt: skip


def use_kernels(monkeypatch):
    monkeypatch.setattr(api, "_perform", lambda work, held: kernels_for(None).do(work, held.framework))


@pytest.fixture(params=["host", "kernels"])
def either(request, monkeypatch):
    if request.param == "kernels":
        use_kernels(monkeypatch)


def any_codes(dtype, shape):
    """NaNs, -0 and ties among them."""
    size = np.dtype(dtype).itemsize
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 1 << 8 * size, shape).astype(f"u{size}")
    special = rng.choice([0, 1, 1 << 8 * size - 1], shape).astype(codes.dtype)
    return np.where(rng.random(shape) < 0.4, special, codes).view(dtype)


def everything(matrix, axis):
    pruned = sparse.prune(matrix, axis=axis)
    values, metadata = sparse.compress(pruned, axis=axis)
    back = sparse.decompress(values, metadata, axis=axis, k=matrix.shape[axis])
    return pruned, values, metadata, back, sparse.prune(matrix, axis=axis, mode=0)


def test_the_documented_example(either):
    values, metadata = sparse.compress(np.array([[0, 5, 0, 7, 1, 2, 0, 0], [0] * 8], np.float16))
    assert values.tolist() == [[5, 7, 1, 2], [0] * 4]
    assert (metadata.tolist(), metadata.dtype) == ([[0x4D], [0xEE]], np.uint8)


def test_all_eleven_patterns_in_both_halves_of_a_byte(either):
    pairs = list(itertools.product(KEPT, repeat=2))
    matrix = np.array([[(i + 1) * (mark == "X") for i, mark in enumerate(a + b)] for a, b in pairs], np.int8)
    values, metadata = sparse.compress(matrix)
    for (low, high), row, kept, (byte,) in zip(pairs, matrix, values, metadata, strict=True):
        assert byte == sum(position << 2 * i for i, position in enumerate(KEPT[low] + KEPT[high]))
        assert kept.tolist() == row[[*KEPT[low], *(4 + position for position in KEPT[high])]].tolist()
    assert np.array_equal(sparse.decompress(values, metadata), matrix)


@pytest.mark.parametrize("dtype", TYPES)
def test_pruning_keeps_the_two_largest_and_the_round_trip_is_exact(either, dtype):
    matrix = any_codes(dtype, (2, 9, 28))
    pruned, _, _, back, _ = everything(matrix, -1)
    with np.errstate(invalid="ignore"):
        numbers, found, restored = (array.astype(np.float64).reshape(-1, 4) for array in (matrix, pruned, back))
    order = np.argsort(-np.nan_to_num(np.abs(numbers), nan=np.inf, posinf=1e300), axis=1, kind="stable")
    assert np.isnan(numbers).sum(axis=1).max() <= 2 or np.dtype(dtype).itemsize == 1  # payloads would order them
    np.put_along_axis(numbers, order[:, 2:], 0, axis=1)
    assert np.array_equal(found, numbers, equal_nan=True)
    assert np.array_equal(restored, numbers, equal_nan=True)
    assert (sparse.check(matrix), sparse.check(pruned)) == (False, True)


@pytest.mark.parametrize("dtype", TYPES)
def test_kernels_and_host_agree_byte_for_byte_in_every_layout(monkeypatch, dtype):
    whole = any_codes(dtype, (3, 130, 203))
    layouts = [whole, whole.swapaxes(1, 2), whole[1, ::-2, 3:16], np.broadcast_to(whole[0, :5], (2, 5, 203))]
    cases = list(itertools.product(layouts, (-1, -2)))
    on_host = [everything(*case) for case in cases]
    use_kernels(monkeypatch)
    for case, expected in zip(cases, on_host, strict=True):
        for found, wanted in zip(everything(*case), expected, strict=True):
            assert (found.strides, found.tobytes()) == (wanted.strides, wanted.tobytes())


def test_values_keep_the_orientation_and_metadata_runs_along_k(either):
    matrix = sparse.prune(any_codes(np.int8, (6, 16)))
    values, metadata = sparse.compress(matrix)
    column_major, same = sparse.compress(np.asfortranarray(matrix))
    transposed, also_same = sparse.compress(np.ascontiguousarray(matrix.T), axis=0)
    assert column_major.flags.f_contiguous and transposed.flags.c_contiguous
    assert column_major.tolist() == transposed.T.tolist() == values.tolist()
    assert same.tolist() == also_same.tolist() == metadata.tolist()
    assert same.flags.c_contiguous and also_same.flags.c_contiguous


def test_tensiles_modes(either):
    ones = np.ones((50, 8), np.int8)
    for mode, pattern in enumerate(("XX00", "X0X0", "0XX0", "X00X", "0X0X", "00XX"), 1):
        assert sparse.prune(ones, mode=mode).tolist() == [[int(mark == "X") for mark in pattern * 2]] * 50
    groups = sparse.prune(ones, mode=0).reshape(-1, 4)
    assert (set(groups.sum(axis=1)), len(np.unique(groups, axis=0))) == ({2}, 6)


def test_a_matrix_that_is_not_sparse_is_refused_at_its_first_fault(either):
    matrix = np.zeros((2, 300, 100), np.float16)
    matrix[0, 0, :4] = -0.0
    matrix[1, 250, :4] = matrix[1, 7, 96:] = matrix[1, 7, 40:43] = np.nan
    with pytest.raises(TunerError, match=r"\[1, 7, 40:44\] has more than two"):
        sparse.compress(matrix)
    with pytest.raises(TunerError, match=r"\[40:44, 7\] has more than two"):
        sparse.compress(matrix[1].T.copy(), axis=0)


def test_wrong_metadata_is_refused(either):
    values = np.ones((2, 4), np.int8)
    with pytest.raises(TunerError, match=r"metadata of \[1, 4:8\] is not valid"):
        sparse.decompress(values, np.array([[0x44], [0x54]], np.uint8))
    with pytest.raises(TunerError, match="do not match"):
        sparse.decompress(values, np.full((2, 2), 0x44, np.uint8))


@pytest.mark.parametrize(
    ("matrix", "axis", "message"),
    [
        ([1, 2, 3, 4], -1, "array is needed"),
        (np.ones((2, 2, 4)), 0, "last two axes"),
        (np.ones((1, 1, 1, 4)), -1, "4 axes"),
        (np.ones(4, np.complex64), -1, "cannot be sparse"),
    ],
)
def test_a_wrong_argument_is_named(matrix, axis, message):
    with pytest.raises(TunerError, match=message):
        sparse.prune(matrix, axis=axis)


def test_vectors_wide_types_and_empty_arrays():
    assert sparse.prune(np.array([1, -9, 3, 3, 4])).tolist() == [0, -9, 3, 0, 4]
    assert [part.shape for part in sparse.compress(np.ones((3, 0), np.float32))] == [(3, 0), (3, 0)]


@pytest.mark.parametrize(
    "target",
    [pytest.param("sm_90", marks=pytest.mark.nvidia_compiler), pytest.param("gfx942", marks=pytest.mark.amd_compiler)],
)
def test_the_kernels_compile_for_gpus(target):
    specs = [SparseSpec(job, 16, "float") for job in ("prune", "check", "compress", "decompress")]
    assert all(binary.image for binary in Builder(TARGETS[target]).require(specs).values())


@pytest.mark.gpu
@pytest.mark.parametrize(("library", "dtype"), [("torch", "float16"), ("torch", "int8"), ("cupy", "float16")])
def test_a_gpu_agrees_with_the_host(library, dtype):
    module = pytest.importorskip(library)
    host = any_codes(dtype, (3, 530, 1203))
    device = module.from_numpy(host).cuda() if library == "torch" else module.asarray(host)
    for swap, axis in itertools.product((1, 2), (-1, -2)):
        found = everything(device.swapaxes(swap, 2), axis)
        for ours, wanted in zip(found, everything(host.swapaxes(swap, 2), axis), strict=True):
            assert (ours.cpu().numpy() if library == "torch" else ours.get()).tobytes() == wanted.tobytes()
    assert (sparse.check(device), sparse.check(sparse.prune(device))) == (False, True)
    device[0] = 0
    device[1, :77] = 0
    device[1, 77, 8:12] = 1
    device[1, 77, :8] = 0
    with pytest.raises(TunerError, match=r"\[1, 77, 8:12\]"):
        sparse.compress(device)
