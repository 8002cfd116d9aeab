"""Where the kernel tests run: the emulator or a real card. Both take and give NumPy arrays."""

import ctypes
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from helpers import REPOSITORY, run, tool

CUDA = 2
SOURCES = REPOSITORY / "csrc" / "kernels" / "gpu"
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


def build_emulated(library, sources=SOURCES):
    stand_ins = REPOSITORY / "tests" / "gpu" / "emulator"
    folders = [stand_ins, sources, SOURCES.parent, REPOSITORY / "csrc" / "include"]
    # A card faults on a misaligned access, where a CPU may let it pass.
    checks = ["-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error"]
    flags = ["-std=c++17", "-Og", "-shared", "-fPIC", "-fno-strict-aliasing", "-fno-gnu-unique"]
    warnings = ["-Wall", "-Wextra", "-Werror", "-Wno-unknown-pragmas"]
    files = ["-x", "c++", sources / "library.cu", stand_ins / "block.cpp", "-o", library]
    run(tool("g++"), *flags, *checks, *warnings, *(f"-I{each}" for each in folders), *files)
    return ctypes.CDLL(str(library))


class State(ctypes.Structure):
    """`emulator` in emulator/block.cpp."""

    _fields_ = [
        ("archs", ctypes.c_int * 4),
        *((name, ctypes.c_int) for name in ("current_device", "launches", "waits", "launched_on")),
        ("stream", ctypes.c_void_p),
    ]


def _pointer(capsule):
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )(capsule, b"dltensor_versioned")


def _retag(capsule, device, code):
    """Changes a versioned capsule's device and type code, at dlpack.h's offsets. Gives the old."""
    pointer = _pointer(capsule)
    (ctypes.c_int32 * 2).from_address(pointer + 40)[:] = device
    field = ctypes.c_uint8.from_address(pointer + 52)
    old, field.value = field.value, code(field.value)
    return old


class Array:
    """An array API library's array whose memory, though the CPU's, is said to be a device's."""

    def __init__(self, host, device=(CUDA, 0)):
        self.host, self.device = host, device
        self.shape, self.dtype = host.shape, host.dtype
        self.streams = []

    def __array_namespace__(self):
        return SimpleNamespace(empty_like=_empty_like, from_dlpack=_from_dlpack)

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None, max_version=None, dl_device=None, copy=None):
        self.streams.append(stream)
        host = self.host.copy() if copy else self.host
        is_bfloat = host.dtype == BFLOAT16  # Which NumPy's DLPack lacks.
        capsule = (host.view(np.uint16) if is_bfloat else host).__dlpack__(max_version=max_version)
        _retag(capsule, dl_device or self.device, lambda code: 4 if is_bfloat else code)
        return capsule

    def __setitem__(self, key, other):
        self.host[key] = other.host


_READ = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
_STREAM = ctypes.PYFUNCTYPE(
    ctypes.c_int, ctypes.c_int32, ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p)
)


@_READ
def _read_tensor(array, tensor):
    array.capsule = Array.__dlpack__(array, max_version=(1, 0))  # It owns the shape and strides.
    ctypes.memmove(tensor, _pointer(array.capsule) + 32, 48)
    return 0


@_STREAM
def _current_stream(_, device, stream):
    stream[0] = ExchangeArray.STREAM + device
    return 0


class ExchangeArray(Array):
    """One that is read through DLPack's C interface, as PyTorch's are."""

    STREAM = 0xD000
    # dlpack.h's table: the version, an older table, three functions that go unused, and these.
    _table = (ctypes.c_int32 * 14)(1, 3)
    (ctypes.c_void_p * 7).from_buffer(_table)[5:] = [
        ctypes.cast(each, ctypes.c_void_p) for each in (_read_tensor, _current_stream)
    ]
    _name = b"dlpack_exchange_api"  # The capsule only points to it.
    __dlpack_c_exchange_api__ = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
    )(("PyCapsule_New", ctypes.pythonapi))(_table, _name, None)


def _empty_like(array):
    return type(array)(np.full_like(array.host, np.nan), array.device)


def _from_dlpack(source, device):
    capsule = source.__dlpack__(max_version=(1, 0))
    is_bfloat = _retag(capsule, (1, 0), lambda code: 1 if code == 4 else code) == 4
    host = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule)).copy()
    return Array(host.view(BFLOAT16) if is_bfloat else host, device)


class Emulated:
    name = "cuda"
    steps = (1, 1, 1, 2, -1)

    def __init__(self, library):
        self.state = State.in_dll(library, "emulator")

    def put(self, array):
        return Array(array)

    def get(self, array):
        assert array.device[0] == CUDA
        return array.host


class Card:
    """Moves all of the memory that an array is a view of, so that strides and guards carry over."""

    name = "cuda"
    steps = (1, 1, 1, 2)

    def __init__(self):
        import torch

        self.torch = torch

    def put(self, array):
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        memory = owner.ravel("K").view(np.uint8)
        moved = self.torch.from_numpy(memory).to(self.name, copy=True)
        offset = (array.ctypes.data - memory.ctypes.data) // array.itemsize
        strides = [stride // array.itemsize for stride in array.strides]
        typed = moved.view(getattr(self.torch, array.dtype.name))
        view = typed.as_strided(array.shape, strides, offset)
        view.origin = (array, memory, moved)
        return view

    def get(self, array):
        assert array.device.type == self.name
        if hasattr(array, "origin"):
            host, memory, moved = array.origin
            memory[:] = moved.cpu().numpy()
            return host
        if array.dtype == self.torch.bfloat16:
            return array.float().cpu().numpy().astype(BFLOAT16)
        return array.cpu().numpy()
