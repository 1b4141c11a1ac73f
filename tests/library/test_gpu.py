import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.library.test_packed import mxfp4
from tuner import Library, TunerError

pytestmark = pytest.mark.hopper
TUNED = [(128, 256, 256), (128, 192, 2048), (128, 64, 1024)]  # rows, columns and K


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def library(run_folder):
    return Library.load(run_folder("sm_90"))


def layer(torch, rows, columns, k):
    x, w, bias = (torch.randn(*shape, device="cuda").half() for shape in ((rows, k), (columns, k), (columns,)))
    return x / k**0.5, w, bias


def check(torch, found, x, w, bias):
    torch.testing.assert_close(found.float(), torch.relu(x.float() @ w.float().t() + bias), atol=2e-2, rtol=1e-2)


def run(library, x, w, bias):
    return library.matmul(x, w.t(), bias=bias, activation="relu")


@pytest.mark.parametrize("size", [*TUNED, (77, 136, 520), (33, 51, 71), (1, 256, 256), (5, 8, 0)])
def test_each_call_may_bring_other_tensors(torch, library, size):
    layers = [layer(torch, *size) for _ in range(3)]
    for tensors, found in [(tensors, run(library, *tensors)) for tensors in layers]:
        check(torch, found, *tensors)
    x, w, bias = layers[0]
    assert (library.explain(x, w.t(), bias=bias, activation="relu").match == "exact") == (size in TUNED)


def test_an_address_that_tma_cannot_take_gets_another_kernel(torch, library):
    x, w, bias = layer(torch, *TUNED[0])
    shifted = torch.empty(x.numel() + 1, device="cuda", dtype=x.dtype)[1:].view_as(x).copy_(x)
    assert library.explain(shifted, w.t(), bias=bias).match != "exact"
    for given in (x, shifted, x):
        check(torch, run(library, given, w, bias), x, w, bias)


@pytest.mark.parametrize("size", TUNED)
def test_streams_and_graphs_do_not_share_scratch_memory(torch, library, size):
    layers, streams = [layer(torch, *size) for _ in range(3)], [torch.cuda.Stream() for _ in range(3)]
    graph = torch.cuda.CUDAGraph()
    gc.collect()  # destroying an earlier graph during the capture would invalidate it
    with torch.cuda.graph(graph):
        found = [run(library, *layers[0]), None, None]
    layers[0][0].neg_()
    torch.cuda.synchronize()
    for _ in range(20):
        with torch.cuda.stream(streams[0]):
            graph.replay()
        for at in (1, 2):
            with torch.cuda.stream(streams[at]):
                found[at] = run(library, *layers[at])
    torch.cuda.synchronize()
    for result, tensors in zip(found, layers, strict=True):
        check(torch, result, *tensors)


def test_the_work_is_ordered_on_the_callers_stream(torch, library):
    x, w, bias = layer(torch, *TUNED[0])
    run(library, x, w, bias)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)
        found = run(library, x.neg_(), w, bias)
    torch.cuda.synchronize()
    check(torch, found, x, w, bias)


def test_a_new_thread_needs_no_set_up(torch, library):
    tensors = layer(torch, *TUNED[1])
    run(library, *tensors)
    with ThreadPoolExecutor(1) as pool:
        check(torch, pool.submit(run, library, *tensors).result(), *tensors)


@pytest.mark.parametrize(("rows", "k"), [(16, 1024), (5, 1536), (7, 70)])
def test_mxfp4_weights(torch, library, rows, k):
    for _ in range(3):
        w, scales, exact = (torch.from_numpy(array).cuda() for array in mxfp4(256, k))
        x = (torch.randn(rows, k, device="cuda") / k**0.5).bfloat16()
        found = library.matmul(x, w.t(), block_scales_b=scales.t())
        torch.testing.assert_close(found.double(), x.double() @ exact.t(), atol=2e-2, rtol=1e-2)


def test_host_arrays_are_refused(library):
    with pytest.raises(TunerError, match="a is on the host, and this sm_90 library is loaded on GPU 0"):
        library.matmul(np.ones((2, 2), np.float16), np.ones((2, 2), np.float16))


def test_cupy_arrays_eagerly_and_in_a_graph(library):
    cupy, random = pytest.importorskip("cupy"), np.random.default_rng(0)
    x, w = (random.integers(-2, 3, (rows, 2048)).astype(np.float16) for rows in (128, 192))
    wanted, stream = x.astype(np.float32) @ w.astype(np.float32).T, cupy.cuda.Stream(non_blocking=True)
    with stream:
        a, b = cupy.asarray(x), cupy.asarray(w).T
        np.testing.assert_array_equal(library.matmul(a, b).get(), wanted)
        stream.begin_capture()
        found = library.matmul(a, b, alpha=-1)
        stream.end_capture().launch(stream)
        np.testing.assert_array_equal(found.get(), -wanted)
