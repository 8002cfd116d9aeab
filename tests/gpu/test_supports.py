"""supports(), the fall back to the CPU, and what a call on a device refuses."""

import itertools
import warnings
import weakref

import numpy as np
import pytest

from gpu.devices import CUDA, Array, ExchangeArray
from manyarch import kernels
from manyarch.kernels import _native, softmax, supports
from manyarch.testing import assert_close

TYPES = ["float32", "float16", "bfloat16", "float64", "int8", "uint8", "int32"]
# The emulator's devices are an sm_90, an sm_52, one with no code, and one that is not there.
DEVICES = {f"cuda:{index}": (CUDA, index) for index in range(4)} | {"hip": (10, 0), "metal": (8, 0)}
# Each operation's array shapes, how many of them it needs, and its other arguments.
CALLS = {
    "softmax": ({"x": (2, 32), "mask": (32,)}, 1, {}),
    "int8_matmul": ({"a": (2, 32), "w": (3, 32), "scales": (3,)}, 3, {}),
    "quantize": ({"x": (2, 32)}, 1, {"qtype": "Q8_0"}),
    "dequantize": ({"q": (2, 34)}, 1, {"qtype": "Q8_0"}),
}


def values(shape, dtype="float32"):
    return np.random.default_rng(0).uniform(0, 9, shape).astype(dtype)


def cases(op):
    """Every combination of types, with arguments that have them."""
    shapes, required, options = CALLS[op]
    for count in range(required, len(shapes) + 1):
        for dtypes in itertools.product(TYPES, repeat=count):
            arrays = {n: values(shapes[n], t) for n, t in zip(shapes, dtypes, strict=False)}
            for arithmetic in ["float32", "float16"][: 1 + (op == "softmax")]:
                asked = {"arithmetic": arithmetic} if op == "softmax" else {}
                yield dtypes, asked, arrays, options | asked


def outcome(op, arrays, options):
    try:
        return getattr(kernels, op)(**arrays, **options)
    except (TypeError, ValueError, RuntimeError):
        return None


@pytest.mark.parametrize("name", DEVICES)
@pytest.mark.parametrize("op", _native.operations())
@pytest.mark.filterwarnings("ignore:.*go to the CPU")
def test_true_exactly_when_the_call_runs_there(emulated, monkeypatch, op, name):
    runs = 0
    for dtypes, asked, arrays, options in cases(op):
        answer = supports(op, *dtypes, device=name, **asked)
        moved = {key: Array(array, DEVICES[name]) for key, array in arrays.items()}
        launches = emulated.state.launches
        monkeypatch.setenv("MANYARCH_GPU", "auto")
        result = outcome(op, moved, options)
        assert bool(answer) == (emulated.state.launches > launches), (dtypes, asked, answer)
        assert answer.reason
        runs += bool(answer)

        # Wherever it ran, the result is the CPU's, on the caller's device.
        expected = outcome(op, arrays, {k: v for k, v in options.items() if k not in asked})
        if expected is None or (asked.get("arithmetic") == "float16" != dtypes[0]):
            assert result is None
        else:
            assert (result.device, result.dtype) == (DEVICES[name], expected.dtype)
            assert_close(result.host, expected, **({"nmse": 1e-4} if answer else {}))
        monkeypatch.setenv("MANYARCH_GPU", "require")
        assert bool(answer) == (outcome(op, moved, options) is not None)
    # Three types of x, and float16 arithmetic on the newer card; each with four masks or none.
    assert runs == ({"cuda:0": 20, "cuda:1": 15}.get(name, 0) if op == "softmax" else 0)


@pytest.mark.parametrize("op", _native.operations())
def test_true_exactly_when_the_call_runs_under_require(device, op):
    for dtypes, asked, arrays, options in cases(op):
        moved = {key: device.put(array) for key, array in arrays.items()}
        answer = supports(op, *dtypes, device=device.name, **asked)
        assert bool(answer) == (outcome(op, moved, options) is not None), (dtypes, asked, answer)


@pytest.mark.parametrize("op", _native.operations())
def test_true_exactly_when_the_call_runs_on_the_cpu(op):
    for dtypes, asked, arrays, options in cases(op):
        assert bool(supports(op, *dtypes, **asked)) == (outcome(op, arrays, options) is not None)


@pytest.mark.parametrize(
    ("device_name", "options", "reason"),
    [
        ("cuda", {}, "softmax runs on cuda:0"),
        ("<CUDA Device 1>", {"arithmetic": "float16"}, "sm_53 or later"),
        ("cuda:2", {}, "no kernel image"),
        ("cuda:3", {}, "invalid device ordinal"),
        ("rocm", {}, "are for cuda, not hip"),
        ("mps", {}, "none for mps"),
        ("cuda:-1", {}, "is not a device"),
        ("cuda", {"arithmetic": "half"}, 'must be "float32" or "float16"'),
    ],
)
def test_reasons(emulated, device_name, options, reason):
    assert reason in supports("softmax", "float16", device=device_name, **options).reason


def test_the_fallback_warns_once_at_the_callers_line_and_fills_out(emulated):
    x = values((3, 50), "float16")
    out = Array(np.zeros_like(x), (CUDA, 1))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            assert softmax(Array(x, (CUDA, 1)), 2, out=out, arithmetic="float16") is out
    assert_close(out.host, softmax(x, 2))
    assert [each.filename for each in caught] == [__file__]
    assert "softmax cannot run on cuda:1" in str(caught[0].message)
    assert "sm_53" in str(caught[0].message)


def test_require_raises_with_the_reason(emulated, monkeypatch):
    monkeypatch.setenv("MANYARCH_GPU", "require")
    with pytest.raises(RuntimeError, match=r"MANYARCH_GPU is require: .*no kernel image"):
        softmax(Array(values(4), (CUDA, 2)))


def test_the_launch_is_on_the_arrays_device_and_stream(emulated):
    state, x = emulated.state, Array(values((2, 8)), (CUDA, 1))
    x.__cuda_array_interface__ = {"stream": 0xABC0}
    waits = state.waits
    assert softmax(x).streams == x.streams == [0xABC0]
    assert (state.stream, state.launched_on, state.current_device) == (0xABC0, 1, 0)
    assert state.waits == waits


def test_dlpacks_c_interface_gives_the_layout_and_the_stream(emulated):
    state, x, mask = emulated.state, values((8, 6)).T, values(8, "float16")
    waits = state.waits
    result = softmax(ExchangeArray(x, (CUDA, 1)), 2, ExchangeArray(mask, (CUDA, 1)))
    assert_close(result.host, softmax(x, 2, mask), nmse=1e-12)
    assert (state.stream, state.launched_on, state.waits) == (ExchangeArray.STREAM + 1, 1, waits)
    with pytest.warns(RuntimeWarning, match="no kernel image"):
        result = softmax(ExchangeArray(x, (CUDA, 2)))
    assert_close(result.host, softmax(x))


@pytest.mark.parametrize("kind", [Array, ExchangeArray])
@pytest.mark.parametrize("index", [0, 2], ids=["gpu", "fallback"])
@pytest.mark.filterwarnings("ignore:.*go to the CPU")
def test_a_call_keeps_no_array_alive(emulated, kind, index):
    hosts = [values((2, 8)), values(8)]
    result = softmax(kind(hosts[0], (CUDA, index)), mask=kind(hosts[1], (CUDA, index)))
    watched = list(map(weakref.ref, [*hosts, result.host]))
    del hosts, result
    assert [each() for each in watched] == [None] * 3


def test_a_library_that_tells_no_stream_is_waited_for(emulated):
    waits = emulated.state.waits
    softmax(Array(values(8)))
    assert (emulated.state.stream, emulated.state.waits) == (None, waits + 1)


def test_arrays_of_two_libraries_are_refused(emulated):
    other = type("Other", (Array,), {"__array_namespace__": lambda self: np})
    with pytest.raises(TypeError, match="mask and x are arrays of different libraries"):
        softmax(Array(values(8)), mask=other(values(8)))


def read_only(array):
    array.flags.writeable = False
    return array


SHARED = values((4, 8))


@pytest.mark.parametrize("index", [0, 2], ids=["gpu", "fallback"])
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"x": values(())}, ValueError, "at least one axis"),
        ({"mask": values(3)}, ValueError, "does not broadcast"),
        ({"mask": values((1, 4, 8))}, ValueError, "does not broadcast"),
        ({"out": values((8, 4))}, ValueError, "out has shape"),
        ({"out": values((4, 8), "float16")}, TypeError, "out must be float32"),
        ({"out": read_only(values((4, 8)))}, ValueError, "read-only"),
        ({"x": values(8, "int32")}, TypeError, "not int32"),
    ],
)
def test_bad_arguments(emulated, index, arguments, error, message):
    arrays = {
        key: Array(array, (CUDA, index)) for key, array in ({"x": SHARED} | arguments).items()
    }
    with pytest.raises(error, match=message):
        softmax(**arrays)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"out": Array(SHARED[::-1])}, "overlaps the memory of x"),
        ({"out": Array(np.lib.stride_tricks.as_strided(values(16), (4, 8), (4, 4)))}, "itself"),
        ({"x": Array(np.frombuffer(bytearray(33), "float32", 8, 1))}, "not aligned"),
        ({"mask": values(8)}, "x on cuda:0, mask on cpu:0"),
        ({"out": Array(values((4, 8)), (CUDA, 1))}, "out on cuda:1"),
        ({"arithmetic": "float16"}, "is for a float16 x"),
        ({"arithmetic": "half"}, "arithmetic must be"),
    ],
)
def test_what_a_gpu_must_not_be_given(emulated, arguments, message):
    launches = emulated.state.launches
    with pytest.raises(ValueError, match=message):
        softmax(**{"x": Array(SHARED)} | arguments)
    assert emulated.state.launches == launches
