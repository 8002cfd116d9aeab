"""Arrays on a device: where they are, and what only their own library can do."""

import sys
from functools import lru_cache
from typing import Any

from ._interchange import _library_of

CPU = (1, 0)
# DLPack's numbers. Pinned host memory counts as the CPU's, and managed memory as the GPU's.
_HOST_KINDS = (1, 3, 11)
_KINDS = {2: "cuda", 4: "opencl", 7: "vulkan", 8: "metal", 10: "hip", 13: "cuda", 14: "oneapi"}


def kind_of(device_type: int) -> str:
    return _KINDS.get(device_type) or f"device type {device_type}"


def place_of(array: Any) -> tuple[str, int]:
    """Such as ("cuda", 0)."""
    kind, index = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else CPU
    return ("cpu", 0) if kind in _HOST_KINDS else (kind_of(kind), index)


def check_together(op: str, arrays: dict[str, Any]) -> None:
    places = {name: place_of(array) for name, array in arrays.items()}
    if len(set(places.values())) > 1:
        where = ", ".join(f"{name} on {kind}:{index}" for name, (kind, index) in places.items())
        raise ValueError(f"{op} needs its arrays on one device, and has {where}")
    (first, like), *others = arrays.items()
    for name, array in others:
        if _library(array) is not _library(like):
            raise TypeError(f"{name} and {first} are arrays of different libraries; convert one")


def _library(array: Any) -> Any:
    if (library := _library_of(array)) is None:
        raise TypeError(f"{type(array).__name__} is on a device, and has no __array_namespace__")
    return library


class Producer:
    """A library that follows the array API standard."""

    def stream(self, array: Any) -> int | None:
        stream: int | None = getattr(array, "__cuda_array_interface__", {}).get("stream")
        return stream

    def capsule(self, array: Any, stream: int | None) -> object:
        """The array, ready for work on `stream`, where None is the default one."""
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # Producers from before DLPack 1.0 lack the keyword.
            return array.__dlpack__(stream=stream)

    def empty(self, like: Any) -> Any:
        return _library(like).empty_like(like)

    def to_host(self, array: Any) -> Any:
        return _HostCopy(array)

    def to_device(self, array: Any, like: Any) -> Any:
        return _library(like).from_dlpack(array, device=like.device)


class _HostCopy:
    def __init__(self, array: Any) -> None:
        self._array = array
        self.dtype = array.dtype  # For error messages.

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU

    def __dlpack__(self, max_version: tuple[int, int] | None = None) -> object:
        return self._array.__dlpack__(max_version=max_version, dl_device=CPU, copy=True)


class _Torch(Producer):
    """Streams and capsules are asked for only where it lacks DLPack's C interface."""

    def __init__(self, torch: Any) -> None:
        self.torch = torch

    def stream(self, array: Any) -> int:
        stream: int = self.torch.cuda.current_stream(array.device).cuda_stream
        return stream

    def capsule(self, array: Any, stream: int | None) -> object:
        # Its __dlpack__ serves only the current device, and there is nothing to wait for.
        return self.torch.utils.dlpack.to_dlpack(array.detach())

    def empty(self, like: Any) -> Any:
        return self.torch.empty_like(like, memory_format=self.torch.contiguous_format)

    def to_host(self, array: Any) -> Any:
        return array.detach().cpu()

    def to_device(self, array: Any, like: Any) -> Any:
        return array.to(like.device)


class _CuPy(Producer):
    """Its functions work on the current device, and its from_dlpack takes no host memory."""

    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy

    def stream(self, array: Any) -> int:
        with array.device:
            stream: int = self.cupy.cuda.get_current_stream().ptr
        return stream

    def capsule(self, array: Any, stream: int | None) -> object:
        with array.device:
            return super().capsule(array, -1)  # The stream is its own: nothing to wait for.

    def empty(self, like: Any) -> Any:
        with like.device:
            return self.cupy.ndarray(like.shape, like.dtype)

    def to_host(self, array: Any) -> Any:
        return array.get()

    def to_device(self, array: Any, like: Any) -> Any:
        with like.device:
            return self.cupy.asarray(array)


def producer_of(array: object) -> Producer:
    array_type: type = type(array)
    return _producer_for(array_type)


@lru_cache
def _producer_for(array_type: type) -> Producer:
    for module, name, kind in (("torch", "Tensor", _Torch), ("cupy", "ndarray", _CuPy)):
        if issubclass(array_type, getattr(sys.modules.get(module), name, ())):
            return kind(sys.modules[module])
    return Producer()
