"""Other libraries' device arrays, on a real card."""

import os

import numpy as np
import pytest

from manyarch.kernels import dequantize, quantize, softmax
from manyarch.testing import assert_close

pytestmark = pytest.mark.gpu_card
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or JAX takes most of the card.
X = np.random.default_rng(0).standard_normal((2048, 2048), np.float32)


@pytest.fixture(autouse=True)
def only_the_gpu(monkeypatch):
    monkeypatch.setenv("MANYARCH_GPU", "require")


@pytest.fixture(params=["torch", "cupy", "jax.numpy"])
def library(request):
    """Functions that move an array to the card and back."""
    module = pytest.importorskip(request.param)
    if request.param == "torch":
        return lambda host: module.asarray(host, device="cuda"), lambda array: array.cpu().numpy()
    return module.asarray, getattr(module, "asnumpy", np.asarray)


def test_the_result_is_an_array_of_the_same_kind(library):
    put, get = library
    x = put(X)
    results = [softmax(x.T, 0.5, x[0]), softmax(x * 2)]
    assert [(type(each), each.device) for each in results] == [(type(x), x.device)] * 2
    assert_close(get(results[0]), softmax(X.T, 0.5, X[0]), nmse=1e-12)
    assert_close(get(results[1]), softmax(X * 2), nmse=1e-12)
    assert get(results[0]).flags.c_contiguous


@pytest.mark.filterwarnings("ignore:.*go to the CPU")
def test_what_the_gpu_lacks_comes_back_to_it(library, monkeypatch):
    put, get = library
    monkeypatch.setenv("MANYARCH_GPU", "auto")
    x = put(X[:4])
    result = dequantize(quantize(x, "Q8_0"), "Q8_0")
    assert (type(result), result.device) == (type(x), x.device)
    assert np.array_equal(get(result), dequantize(quantize(X[:4], "Q8_0"), "Q8_0"))


def test_work_is_ordered_on_pytorchs_stream():
    import torch

    source, x = torch.asarray(X, device="cuda"), torch.zeros(X.shape, device="cuda")
    softmax(x)  # A kernel's first launch may wait for every stream.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        result = softmax(x.copy_(source)).cpu()
    assert_close(result.numpy(), softmax(X), nmse=1e-12)


def test_work_is_ordered_on_cupys_stream():
    cupy = pytest.importorskip("cupy")
    source, x = cupy.asarray(X), cupy.zeros_like(X)
    softmax(x)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        for _ in range(2000):
            x.fill(0)
        x[...] = source
        result = softmax(x).get()
    assert_close(result, softmax(X), nmse=1e-12)


@pytest.mark.parametrize("width", [1000, 100000])
def test_a_call_can_be_captured_in_a_graph(width):
    import torch

    x, graph = torch.zeros(8, width, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = softmax(x)
    x.normal_()
    graph.replay()
    assert_close(result.cpu().numpy(), softmax(x.cpu().numpy()), nmse=1e-12)


@pytest.mark.parametrize("shape", [(2**28 + 1, 8), (2**16 + 1, 2**15), (2, 2**31 + 8)])
def test_more_values_than_32_bits_count(shape):
    import torch

    if torch.cuda.mem_get_info()[0] < 20 << 30:
        pytest.skip("needs 20 GiB of the card's memory")
    x = torch.full(shape, -100, dtype=torch.bfloat16, device="cuda")
    x[:, [0, -1]] = 0
    result = softmax(x)
    assert (result[:, [0, -1]] == 0.5).all()
    assert result[:, 1:-1].max() == 0
    del x, result
    torch.cuda.empty_cache()
