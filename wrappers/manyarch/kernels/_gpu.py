"""The GPU library: loading it, and asking it what it runs. The native module calls it."""

import ctypes
from functools import cache
from importlib import import_module
from typing import Any

from ._gpu_arrays import kind_of, place_of, producer_of

LIBRARY = "kernels_gpu"


class RefusedError(Exception):
    """The GPU does not run this."""


@cache
def _load() -> tuple[str, ctypes.CDLL]:
    """The variant's backend, and its library."""
    if LIBRARY not in import_module("._manyarch.manifest", __package__).MANIFEST["libraries"]:
        raise RefusedError(
            "this manyarch has no GPU kernels; build it with MANYARCH_BUILD_VARIANTS=all,cuda "
            "or all,hip"
        )
    loader = import_module("._manyarch", __package__)
    try:
        library = loader.load(LIBRARY)
    except loader.NoVariantError as error:
        raise RefusedError(str(error)) from None
    return loader.select(LIBRARY).variant.backend, library


def library_for(kind: str) -> ctypes.CDLL:
    if kind not in ("cuda", "hip"):
        raise RefusedError(f"there are GPU kernels for cuda and hip, and none for {kind}")
    backend, library = _load()
    if kind != backend:
        raise RefusedError(f"the GPU kernels that were loaded are for {backend}, not {kind}")
    return library


def check(
    op: str, place: tuple[str, int], arithmetic: str, x: str = "float32", mask: str | None = None
) -> None:
    """Raises RefusedError with the library's own reason."""
    ask = library_for(place[0]).gpu_refusal
    ask.restype = ctypes.c_char_p
    if refusal := ask(
        op.encode(), x.encode(), mask and mask.encode(), arithmetic.encode(), place[1]
    ):
        raise RefusedError(refusal.decode(errors="replace"))


@cache  # Refusals are not kept: a device may be busy only for now.
def address_of(
    op: str, device_type: int, index: int, arithmetic: str, x: str, mask: str | None
) -> int | None:
    """Of the library's function for this call."""
    kind = kind_of(device_type)
    check(op, (kind, index), arithmetic, x, mask)
    return ctypes.cast(library_for(kind)[f"gpu_{op}"], ctypes.c_void_p).value


def stream_of(array: Any) -> int | None:
    """The caller's stream, if the array's library tells. Other kinds of device are refused."""
    library_for(place_of(array)[0])
    return producer_of(array).stream(array)
