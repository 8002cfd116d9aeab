"""Real wheels for other platforms. Those for Windows are run by under_wine.py."""

import os
import shutil
from pathlib import Path

import pytest

import chain_project
from chain_project import SHOW
from helpers import REPOSITORY, build_and_install, build_wheel, cli, python, run, tool, write
from manyarch.pack.binaries import read_binary
from manyarch.pack.manifest import find_manifests
from manyarch.plan.probe import build_probe
from manyarch.plan.toolchain import Toolchain
from manyarch.resources import CMAKE

ARM_PYTHON = Path(os.environ.get("CROSS_TOOLS", "/opt/cross-tools"), "python-aarch64/bin/python3")
MACOS = """
    set(CMAKE_SYSTEM_NAME Darwin)
    set(CMAKE_SYSTEM_VERSION 22)
    set(CMAKE_C_COMPILER clang-19)
    set(CMAKE_C_COMPILER_TARGET arm64-apple-macos13)
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
    set(CMAKE_SHARED_LINKER_FLAGS_INIT "-fuse-ld=lld -nostdlib")
    find_program(CMAKE_INSTALL_NAME_TOOL llvm-install-name-tool-19)
    find_program(CMAKE_STRIP llvm-strip-19)
"""


def toolchain_file(name):
    return f"cmake.define.CMAKE_TOOLCHAIN_FILE={CMAKE / 'toolchains' / name}.cmake"


def entries(site):
    ((home, manifest),) = find_manifests(site).items()
    return home, {entry["name"]: entry for entry in manifest["libraries"]["main"]}


def test_aarch64_picks_by_the_emulated_cpu(tmp_path):
    tool("aarch64-linux-gnu-gcc-12")
    cpu = 'cpu = ["x86-64", "armv8-a", "armv8.2-a+dotprod+fp16", "armv8.2-a+sve", "armv9-a+i8mm"]'
    site = build_and_install(chain_project.project(tmp_path, cpu), toolchain_file("aarch64"))

    def choice(model, **variables):
        emulator = [tool("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu", "-cpu", model]
        done = run(*emulator, tool(ARM_PYTHON), "-Sc", SHOW, PYTHONPATH=site, **variables)
        return done.stdout.strip()

    assert choice("cortex-a53") == "armv8-a"
    assert choice("neoverse-n1") == "armv8.2-a+dotprod+fp16"
    assert choice("a64fx") == "armv8.2-a+sve"
    assert choice("max") == "armv9-a+i8mm"
    assert choice("max", MANYARCH_CPU="-sve") == "armv8.2-a+dotprod+fp16"
    assert "was built for aarch64" in python(site, SHOW, status=1).stderr


def test_an_unknown_family_gets_one_plain_variant(tmp_path):
    # The compiler hides its family, and so can build for this machine as if for a strange one.
    compiler = write(tmp_path, {"cc": f'#!/bin/sh\nexec {tool("gcc")} -U__x86_64__ "$@"'}) / "cc"
    compiler.chmod(0o755)
    site = build_and_install(chain_project.project(tmp_path, 'cpu = ["x86-64-v3"]'), CC=compiler)
    assert list(entries(site)[1]) == ["generic"]
    assert python(site, SHOW).stdout == "generic\n"


def test_macos_libraries_find_each_other(tmp_path):
    tool("llvm-install-name-tool-19")
    file = write(tmp_path, {"macos.cmake": MACOS}) / "macos.cmake"
    site = build_and_install(
        chain_project.project(tmp_path), f"cmake.define.CMAKE_TOOLCHAIN_FILE={file}"
    )
    home, found = entries(site)
    assert list(found) == ["armv8.6-a+aes+sha3+fp16fml", "armv8.5-a+aes+sha3+fp16fml"]

    def needed_by(path):
        """As dyld would find it, going by LLVM's reading of the file."""
        words = run(tool("llvm-otool-19"), "-l", path).stdout.split()
        assert "LC_CODE_SIGNATURE" in words
        (name,) = (words[i + 4] for i, word in enumerate(words) if word == "LC_LOAD_DYLIB")
        rpaths = (words[i + 4] for i, word in enumerate(words) if word == "LC_RPATH")
        paths = (name.replace("@rpath", each) for each in rpaths)
        paths = (Path(each.replace("@loader_path", str(path.parent))) for each in paths)
        return next(filter(Path.exists, paths)).resolve()

    for name, entry in found.items():
        helper = needed_by(home / entry["targets"]["main"])
        assert name.encode() in helper.read_bytes()
        assert needed_by(helper) == site / "pkg" / "libcommon.dylib"


def test_a_universal_build_is_refused(tmp_path):
    compiler = f"{tool('clang-19')} --target=arm64-apple-macos13"
    file = write(tmp_path, {"macos.cmake": MACOS}) / "macos.cmake"
    settings = [f"CMAKE_TOOLCHAIN_FILE={file}", "CMAKE_OSX_ARCHITECTURES=arm64;x86_64"]
    settings = [f"cmake.define.{each}" for each in (*settings, "CMAKE_C_COMPILER_FORCED=1")]
    done = build_wheel(chain_project.project(tmp_path), *settings, status="failure")
    assert "Build a wheel for each" in done.output
    done = cli("plan", tmp_path, CC=compiler, ARCHFLAGS="-arch arm64 -arch x86_64", status=2)
    assert "Build a wheel for each" in done.stderr
    assert "x86-64-v3" in cli("plan", tmp_path, CC=compiler, ARCHFLAGS="-arch x86_64").stdout


def test_dlls_keep_their_names_and_equal_ones_are_told(tmp_path):
    tool("x86_64-w64-mingw32-gcc-posix")
    project = chain_project.project(tmp_path, 'cpu = ["x86-64", "x86-64-v3"]')
    home, found = entries(build_and_install(project, toolchain_file("windows")))
    assert found["x86-64-v3"]["files"][0] == "for_x86_64_v3/libHelper.dll"
    assert "libHelper.dll" in read_binary(home / found["x86-64-v3"]["targets"]["main"]).needs
    assert not read_binary(home / "probe.pyd").is_program
    digests = set()
    for when in ("1", "2000000000"):
        command = [tool("x86_64-w64-mingw32-gcc-posix"), "-shared", "common.c", "-o", "same.dll"]
        run(*command, "-Wl,--insert-timestamp", cwd=project, SOURCE_DATE_EPOCH=when)
        digests.add(read_binary(project / "same.dll").digest)
    assert len(digests) == 1


@pytest.mark.parametrize(
    "options",
    ["--driver-mode=cl -fuse-ld=lld", "--target=x86_64-apple-macos13 -fuse-ld=lld -nostdlib"],
)
def test_the_probe_builds_for_other_systems(tmp_path, options):
    (tmp_path / "probe").write_bytes(build_probe(Toolchain((tool("clang-19"), *options.split()))))
    assert read_binary(tmp_path / "probe").needs == ()
    assert b"manyarch_xcr0" in (tmp_path / "probe").read_bytes()


def test_musl_opens_the_probe_and_each_variant(tmp_path):
    project = shutil.copytree(REPOSITORY / "examples" / "dot", tmp_path / "dot")
    site = build_and_install(project, CC=tool("musl-gcc"), MANYARCH_BUILD_VARIANTS="x86-64,native")
    source = """
        #include <dlfcn.h>
        int main(int count, char** words) { return !dlsym(dlopen(words[1], RTLD_NOW), words[2]); }
    """
    run(tool("musl-gcc"), "open.c", cwd=write(tmp_path, {"open.c": source}))
    run(tmp_path / "a.out", site / "dot/_manyarch/probe.so", "manyarch_cpuid")
    libraries = list(site.rglob("libdot.so"))
    assert libraries
    for library in libraries:
        run(tmp_path / "a.out", library, "dot_bytes")
