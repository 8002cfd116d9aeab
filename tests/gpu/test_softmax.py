"""The GPU kernel's own source, through the public function: emulated, and on a card if asked."""

import shutil

import numpy as np
import pytest

from gpu.devices import BFLOAT16, CUDA, SOURCES, Array, build_emulated
from manyarch.kernels import _gpu, softmax
from manyarch.testing import assert_close, guarded

# What rounding the result to its type leaves room for.
LIMITS = {
    ("float32", "float32"): {"nmse": 1e-12, "rel": 2e-5},
    ("float16", "float32"): {"nmse": 1e-6, "rel": 2**-11 + 2e-5},
    ("bfloat16", "float32"): {"nmse": 2e-5, "rel": 2**-8 + 2e-5},
    ("float16", "float16"): {"nmse": 1e-4},
}
KINDS = list(LIMITS)
# Known traps, and each side of a pack, a warp's share, and every change of kernel.
WIDTHS = [1, 2, 3, 7, 8, 9, 16, 17, 31, 32, 33, 63, 65, 127, 128, 129, 249, 255, 256, 257]
WIDTHS += [512, 513, 1023, 1024, 1025, 2041, 2047, 2048, 2049, 4096, 8191, 8192, 8193]
WIDTHS += [16383, 16385]
WIDTHS += [24512, 24513, 32761, 32767, 32768, 32769, 50257, 128256]
every_kind = pytest.mark.parametrize("kind", KINDS, ids="-".join)


def logits(shape, dtype="float32"):
    return (np.random.default_rng(shape).standard_normal(shape) * 3).astype(dtype)


def fenced(values, offset=0):
    """A copy, `offset` values into an allocation, with NaN around it to spoil any stray read."""
    memory = np.full(values.size + 64, np.nan, values.dtype)
    inside = memory[32 + offset : 32 + offset + values.size].reshape(values.shape)
    inside[...] = values
    return inside


def reference(x, scale, mask):
    values = x.astype(np.float64) * np.float32(scale)
    with np.errstate(invalid="ignore"):
        values = values if mask is None else values + mask.astype(np.float64)
        weights = np.exp(values - values.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True)


def verify(result, x, scale=1.0, mask=None, arithmetic="float32"):
    expected = reference(x, scale, mask)
    limits = LIMITS[x.dtype.name, arithmetic]
    assert result.dtype == x.dtype
    assert_close(result, expected, nmse=limits["nmse"])
    # Probabilities under 1e-36 may be flushed to zero.
    expected = np.where((expected < 1e-36) & (result < 1e-36), result, expected)
    assert_close(result, expected, **limits)


def check(device, x, scale=1.0, mask=None, arithmetic="float32"):
    moved_mask = None if mask is None else device.put(mask)
    with guarded(x.shape, x.dtype) as out:
        moved = device.put(out)
        assert softmax(device.put(x), scale, moved_mask, moved, arithmetic=arithmetic) is moved
        device.get(moved)
    verify(out, x, scale, mask, arithmetic)


@every_kind
@pytest.mark.parametrize("width", WIDTHS)
def test_widths(device, kind, width):
    dtype, arithmetic = kind
    x = fenced(logits((23 if width < 100 else 8 if width < 3000 else 2, width), dtype))
    mask = logits((width,))
    mask[1::3] = -np.inf
    check(device, x, arithmetic=arithmetic)
    check(device, x, 0.125, fenced(mask), arithmetic)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("width", [2**17 - 1, 2**17 + 1, 2**18, 2**18 + 8])
def test_rows_at_the_limit_of_a_cluster(device, dtype, width):
    x, mask = logits((2, width), dtype), logits((width,))
    x[:, [0, -1]] = 15
    mask[1 : width // 2] = -np.inf
    check(device, fenced(x), 0.5, fenced(mask))


@pytest.mark.parametrize("width", [16383, 16385, 32768, 50264])
def test_long_rows_on_a_card_without_clusters(emulated, width):
    x = logits((4, width))
    x[0, -1], x[1], x[2, :-9] = np.nan, -np.inf, -np.inf
    verify(softmax(Array(fenced(x), (CUDA, 1))).host, x)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("width", [256, 2048, 8192, 32768])
@pytest.mark.parametrize("offset", [1, 3, 7])
def test_a_full_row_that_begins_inside_a_pack_loses_nothing(device, dtype, width, offset):
    x = logits((1, width), dtype)
    x[:, [0, -1]] = 12
    check(device, fenced(x, offset))


@pytest.mark.parametrize("seed", range(80))
def test_random_shapes_and_layouts(device, seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(1, 4, rng.integers(0, 4)), int(2 ** rng.uniform(0, 12)))
    dtype, arithmetic = KINDS[rng.integers(len(KINDS))]

    def strided(shape, dtype):
        order = rng.permutation(len(shape)) if rng.random() < 0.3 else np.arange(len(shape))
        steps = rng.choice(device.steps, len(shape))
        whole = logits(tuple(2 * shape[d] for d in order), dtype).transpose(np.argsort(order))
        return whole[tuple(slice(None, None, s) for s in steps)][tuple(map(slice, shape))]

    x, out = strided(shape, dtype), strided(shape, dtype)
    mask_shape = tuple(rng.choice([1, n, n]) for n in shape)[rng.integers(len(shape)) :]
    mask = strided(mask_shape, rng.choice(["float16", "bfloat16", "float32", "float64"]))
    scale = float(rng.choice([1, 0.3, -0.5, 0]))
    result = softmax(device.put(x), scale, arithmetic=arithmetic)
    verify(device.get(result), x, scale, None, arithmetic)
    out.base[...] = 7
    result = softmax(device.put(x), scale, device.put(mask), device.put(out), arithmetic=arithmetic)
    verify(device.get(result), x, scale, mask, arithmetic)
    assert np.count_nonzero(out.base != 7) == out.size


@pytest.mark.parametrize("width", [300, 8192, 8193, 65536, 65537])
def test_long_strided_rows(device, width):
    check(device, logits((width, 3)).T, mask=logits((3, 1)))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_and_infinity_in_a_mask_spoil_only_their_own_row(device, bad):
    mask = logits((3, 520))
    mask[1, 100] = bad
    check(device, logits((3, 520)), mask=mask)


@pytest.mark.parametrize("axes", [4, 5, 10])
def test_any_number_of_axes_that_cannot_be_merged(device, axes):
    x = logits((5, 3, *(2,) * (axes - 1))).T
    check(device, x, mask=logits((2, 1, 5)))


@every_kind
@pytest.mark.parametrize("width", [2, 100, 3000, 40000])
def test_nan_and_infinity_spoil_only_their_own_row(device, kind, width):
    x = logits((6, width), kind[0])
    x[0, 0] = x[1, -1] = np.nan
    x[2, width // 3] = np.inf
    x[3] = x[4, : width // 2] = -np.inf
    check(device, x, arithmetic=kind[1])


@pytest.mark.parametrize("width", [3, 3000, 40000])
def test_values_far_from_zero_and_from_each_other(device, width):
    x = logits((5, width))
    x[0] -= 250
    x[1] += 1e4
    x[2, width // 3] = 200
    x[3] = np.linspace(-3e38, 3e38, width)
    x[4, :-1] = -1e9
    check(device, x)


def test_float16_arithmetic_is_used_only_when_asked_for(device):
    x = logits((4, 1000), "float16")
    expected = reference(x, 1, None)
    errors = [
        np.abs(device.get(softmax(device.put(x), **options)) - expected).sum()
        for options in ({}, {"arithmetic": "float16"})
    ]
    assert errors[0] < errors[1]


def test_float16_arithmetic_counts_past_2048(device):
    check(device, np.zeros((1, 16384), "float16"), arithmetic="float16")


@pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0)])
def test_empty(emulated, shape):
    launches = emulated.state.launches
    assert softmax(emulated.put(np.zeros(shape, BFLOAT16))).shape == shape
    assert emulated.state.launches == launches


@pytest.mark.parametrize(
    ("barrier", "width"),
    [("__syncthreads();", 1025), ("cluster::arrive();\n    cluster::wait();", 50000)],
    ids=["warps", "blocks"],
)
def test_the_emulator_shows_a_race(emulated, tmp_path, monkeypatch, barrier, width):
    sources = shutil.copytree(SOURCES, tmp_path / "gpu")
    text = (sources / "softmax.h").read_text()
    (sources / "softmax.h").write_text(text.replace(barrier, ""))
    library = build_emulated(tmp_path / "libraced.so", sources)
    monkeypatch.setattr(_gpu, "_load", lambda: ("cuda", library))
    check(emulated, logits((2, 256)))  # One warp.
    with pytest.raises(AssertionError):
        check(emulated, logits((2, width)))
