"""Calls and questions about arrays that are not in the CPU's memory."""

import inspect
import os
import re
import sys
import warnings
from functools import cache
from typing import Any

from . import _gpu, _native
from ._answer import Support
from ._gpu_arrays import place_of, producer_of
from ._supports import dtype_name

_NOT_ARRAYS = ("scale", "arithmetic", "qtype")
_warned: set[tuple[str, str]] = set()


def fall_back(
    op: str, args: tuple[object, ...], kwargs: dict[str, object], refusal: Exception
) -> object:
    """Called by the native module when the arrays' device does not run an operation."""
    given: dict[str, Any] = dict(zip(_parameters(op), args, strict=False)) | kwargs
    arrays = {
        name: value
        for name, value in given.items()
        if name not in _NOT_ARRAYS and value is not None
    }
    x_type = dtype_name(getattr(given.get("x"), "dtype", "")).rpartition(".")[2]
    if mistake := _arithmetic_refusal(given.get("arithmetic", "float32"), x_type):
        raise ValueError(mistake)
    (kind, index), reason = place_of(next(iter(arrays.values()))), str(refusal)
    problem = f"{op} cannot run on {kind}:{index}"
    if os.environ.get("MANYARCH_GPU", "").strip().lower() == "require":
        raise RuntimeError(f"{problem}, and MANYARCH_GPU is require: {reason}")
    result = _run_on_cpu(op, given, arrays)
    if (op, reason) not in _warned:
        _warned.add((op, reason))
        message = f"{problem}, so its arrays go to the CPU and back: {reason}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return result


def supports(op: str, dtypes: tuple[str, ...], device: str, arithmetic: str = "float32") -> Support:
    """Whether a known operation runs on `device`."""
    # The last form is how CuPy prints a device.
    match = re.fullmatch(r"(\w+)(?::(\d{1,4}))?|<(cuda) device (\d{1,4})>", device)
    if not match:
        return Support(False, f'"{device}" is not a device such as "cpu", "cuda" or "hip:1"')
    kind, index = match[1] or match[3], int(match[2] or match[4] or 0)
    # PyTorch's build for ROCm calls AMD's devices "cuda".
    torch_is_hip = getattr(getattr(sys.modules.get("torch"), "version", None), "hip", None)
    if kind == "rocm" or (kind == "cuda" and torch_is_hip):
        kind = "hip"
    if refusal := _arithmetic_refusal(arithmetic, *dtypes[:1]) or _native.refusal(op, *dtypes):
        return Support(False, refusal)
    try:
        _gpu.check(op, (kind, index), arithmetic, *dtypes[:2])
    except _gpu.RefusedError as error:
        return Support(False, str(error))
    return Support(True, f"{op} runs on {kind}:{index}")


@cache
def _parameters(op: str) -> list[str]:
    return list(inspect.signature(getattr(_native, op)).parameters)


def _arithmetic_refusal(arithmetic: object, x_type: str = "float32") -> str | None:
    if arithmetic not in ("float32", "float16"):
        return f'arithmetic must be "float32" or "float16", not {arithmetic!r}'
    if arithmetic == "float16" != x_type:
        return f"float16 arithmetic is for a float16 x, not {x_type}"
    return None


def _run_on_cpu(op: str, given: dict[str, Any], arrays: dict[str, Any]) -> Any:
    inputs = {name: array for name, array in arrays.items() if name != "out"}
    options = {name: value for name, value in given.items() if name not in ("out", "arithmetic")}
    copies = {name: producer_of(array).to_host(array) for name, array in inputs.items()}
    result = getattr(_native, op)(**options | copies)
    like = next(iter(inputs.values()))
    result = producer_of(like).to_device(result, like)
    if (out := arrays.get("out")) is None:
        return result
    if out.dtype != result.dtype:
        raise TypeError(f"out must be {result.dtype}, like the result, not {out.dtype}")
    if (shape := tuple(out.shape)) != tuple(result.shape):
        raise ValueError(f"out has shape {shape}, but the result has shape {tuple(result.shape)}")
    out[...] = result
    return out
