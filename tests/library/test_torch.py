import pytest

from tests.library.test_packed import mxfp4
from tuner import TunerError

torch = pytest.importorskip("torch")


def test_tensors_give_tensors(library):
    x, w, bias = torch.randn(2, 20, 64), torch.randn(48, 64), torch.randn(48)
    found = library.matmul(x, w.t(), bias=bias, activation="relu")
    torch.testing.assert_close(found, torch.relu(x @ w.t() + bias), atol=1e-3, rtol=1e-3)
    a, b = torch.randn(24, 32).bfloat16(), torch.randn(32, 16).bfloat16()
    torch.testing.assert_close(library.matmul(a, b, out_dtype=torch.bfloat16), a @ b, atol=0.1, rtol=0.02)


def test_a_gradient_is_never_dropped_silently(library):
    x, w = torch.randn(4, 8), torch.nn.Parameter(torch.randn(3, 8))
    with torch.no_grad():
        torch.testing.assert_close(library.matmul(x, w.t()), x @ w.t(), atol=1e-3, rtol=1e-3)
    with pytest.raises(TunerError, match="b requires a gradient"):
        library.matmul(x, w.t())


def test_tensors_with_no_plain_memory_are_refused(library):
    x = torch.randn(4, 8)
    for other in (x.to("meta"), x.to_sparse(), x.numpy()):
        with pytest.raises(TunerError, match=r"^b "):
            library.matmul(x, other.T)


def test_it_is_one_operator_under_torch_compile(library):
    def layer(x, w, bias):
        return library.matmul(x * 2, w.t(), bias=bias, alpha=0.5, activation="relu") + 1

    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    w, bias = torch.randn(48, 64), torch.randn(48)
    for rows in (40, 17, 23):  # the second makes the size a symbol
        x = torch.randn(rows, 64)
        torch.testing.assert_close(compiled(x, w, bias), torch.relu(x @ w.t() + bias) + 1, atol=1e-3, rtol=1e-3)


def test_a_remembered_call_is_not_reused_for_other_strides_types_or_frameworks(library):
    x, w = torch.randn(6, 16), torch.randn(5, 8)
    for a, b in ((x[:, :8], w.t()), (x[:, 8:].contiguous(), w.t()), (x[:, :8].numpy(), w.t().numpy())) * 2:
        torch.testing.assert_close(library.matmul(a, b), a @ b, atol=1e-3, rtol=1e-3)
    for other in (x[:, :8].double(), x[:, :8].to("meta"), x[:, :8].clone().requires_grad_()):
        with pytest.raises(TunerError):
            library.matmul(other, w.t())


def test_packed_weights_eagerly_and_compiled(library):
    (w, scales, exact), x = map(torch.from_numpy, mxfp4(16, 64)), torch.randn(24, 64).bfloat16()
    w, scales = w.view(torch.float4_e2m1fn_x2).t(), scales.view(torch.float8_e8m0fnu).t()

    def layer(x, w, scales):
        return library.matmul(x, w, block_scales_b=scales)

    for call in (layer, torch.compile(layer, backend="aot_eager", fullgraph=True)):
        torch.testing.assert_close(call(x, w, scales), (x.double() @ exact.t()).float(), atol=1e-3, rtol=1e-3)
