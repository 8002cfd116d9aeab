import sys

import pytest

from gpu.tools import project, toolkit_file, using
from helpers import build_wheel, install, run, tool

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


@pytest.fixture(scope="session")
def emulated_library(tmp_path_factory):
    from gpu.devices import build_emulated

    return build_emulated(tmp_path_factory.mktemp("emulated") / "libkernels_gpu.so")


@pytest.fixture
def emulated(emulated_library, monkeypatch):
    """manyarch.kernels with the emulator as its GPU library, and no warning given yet."""
    from gpu.devices import Emulated
    from manyarch.kernels import _device, _gpu

    monkeypatch.setattr(_gpu, "_load", lambda: ("cuda", emulated_library))
    monkeypatch.setattr(_device, "_warned", set())
    monkeypatch.delenv("MANYARCH_GPU", raising=False)
    _gpu.address_of.cache_clear()
    yield Emulated(emulated_library)
    _gpu.address_of.cache_clear()


@pytest.fixture(params=["emulated", pytest.param("card", marks=pytest.mark.gpu_card)])
def device(request, monkeypatch):
    """On either, a call that would go to the CPU raises."""
    from gpu.devices import Card

    chosen = Card() if request.param == "card" else request.getfixturevalue("emulated")
    monkeypatch.setenv("MANYARCH_GPU", "require")
    return chosen


@pytest.fixture(scope="session")
def driver(tmp_path_factory, request):
    """A folder with the stand-in libcuda.so.1."""
    folder = tmp_path_factory.mktemp("driver")
    headers = toolkit_file("include/cuda.h").parent
    flags = ["-shared", "-fPIC", "-Wall", "-Wmissing-prototypes", "-Werror", f"-I{headers}"]
    source = request.config.rootpath / "tests" / "gpu" / "driver.c"
    run(tool("cc"), *flags, "-Wl,-soname,libcuda.so.1", source, "-o", folder / "libcuda.so.1")
    return folder


@pytest.fixture(scope="session")
def gpu_build(tmp_path_factory):
    """A project with a CPU variant and two CUDA ones, and a library that is for the CPU only."""
    settings = """
    [[tool.manyarch.cuda]]
    arch = "75-real;80"
    [[tool.manyarch.cuda]]
    arch = "90a"
    isa = "x86-64-v2"
    define = { CMAKE_CUDA_RUNTIME_LIBRARY = "Shared" }
    """
    cmake = "add_library(plain SHARED plain.c)\nmanyarch_install(TARGETS plain DESTINATION pkg)"
    folder = tmp_path_factory.mktemp("gpu") / "my prøject"
    source = project(folder, settings, cmake, plain_c="int one(void) { return 1; }")
    return build_wheel(source, **using("13.0"))


@pytest.fixture
def site(gpu_build, tmp_path):
    return install(gpu_build.wheel, tmp_path / "site")
