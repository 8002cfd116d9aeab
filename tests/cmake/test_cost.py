"""Nothing is built twice without need. A compiler that keeps a log shows what was built."""

import collections
import json
import os
import shutil
import socket
import sysconfig
import venv
from pathlib import Path

import pytest

import manyarch
from helpers import LEVEL_MACRO, adopter, build_wheel, cmake_generator, python, run, tool

THREE = 'cpu = ["x86-64", "x86-64-v2", "x86-64-v3"]'
CMAKE = """
add_library(outside SHARED outside.c)
add_executable(generator generator.c)
add_custom_command(OUTPUT made.c COMMAND generator > made.c)
add_library(lib SHARED a.c b.c made.c)
target_link_libraries(lib PRIVATE outside)
install(TARGETS outside DESTINATION pkg)
manyarch_install(TARGETS lib DESTINATION pkg)
"""
FILES = {
    "outside.c": "int outside(void) { return 0; }",
    "generator.c": '#include <stdio.h>\nint main(void) { puts("int made;"); }',
    "a.c": LEVEL_MACRO + "int outside(void); int level(void) { return LEVEL + outside(); }",
    "b.c": '#include "b.h"\nint b(void) { return B; }',
    "b.h": "#define B 1",
    "pkg/__init__.py": "from ._manyarch import load\nlib = load('lib')",
}
COMPILER = """#!/bin/sh
case "$*" in *" -E "*|*probe.c*) exec gcc "$@";; esac
for last; do :; done
echo "+ ${{last##*/}}" >> '{log}'; sleep {pause}; gcc "$@"; status=$?
echo "- ${{last##*/}}" >> '{log}'; exit $status
"""


class Build:
    def __init__(self, project, generator="Ninja", pause=0):
        tool("gcc")
        self.project, self.folder = project, project / "build"
        self.log = project / "compiler.log"
        compiler = project.parent / "cc"
        compiler.write_text(COMPILER.format(log=self.log, pause=pause))
        compiler.chmod(0o755)
        run("cmake", "-S", project, "-B", self.folder, *cmake_generator(generator), CC=compiler)

    def compiled(self, **variables):
        """Build, and count how often each source was compiled."""
        self.log.write_text("")
        run("cmake", "--build", self.folder, **variables)
        lines = self.log.read_text().splitlines()
        return collections.Counter(x[2:] for x in lines if x[0] == "+" and x.endswith(".c"))

    def value(self, expression, cpu="Haswell"):
        site = self.project / "site"
        shutil.rmtree(site, ignore_errors=True)
        run("cmake", "--install", self.folder, "--prefix", site)
        shutil.copy(self.project / "pkg" / "__init__.py", site / "pkg")
        return int(python(site, f"import pkg; print(pkg.lib.{expression})", cpu=cpu).stdout)


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_each_thing_is_built_once_and_then_only_what_changed(tmp_path, generator):
    project = adopter(tmp_path / "a prøject", CMAKE, FILES, THREE)
    build = Build(project, generator)
    assert build.compiled() == {"outside.c": 1, "generator.c": 1, "a.c": 3, "b.c": 3, "made.c": 3}
    assert build.compiled() == {}
    run("cmake", build.folder)
    assert build.compiled() == {}
    (project / "b.h").write_text("#define B 2")
    assert build.compiled() == {"b.c": 3}
    (project / "outside.c").write_text("int outside(void) { return 10; }")
    assert build.compiled() == {"outside.c": 1}
    assert (build.value("b()"), build.value("level()")) == (2, 13)


def test_a_kept_folder_outlives_its_python_environment(tmp_path):
    """As under build isolation, which makes a new one each time."""
    build = Build(adopter(tmp_path / "project", CMAKE, FILES, THREE))
    assert build.compiled()
    env = tmp_path / "env"
    venv.create(env, symlinks=True)
    copy = shutil.copytree(manyarch.__path__[0], env / "manyarch")
    options = [f"-Dmanyarch_DIR={copy}/cmake", f"-DMANYARCH_PYTHON={env}/bin/python"]
    needs = {"PYTHONPATH": sysconfig.get_path("purelib")}
    run("cmake", build.folder, *options, **needs)
    assert build.compiled(**needs) == {}


def test_a_kept_folder_follows_changes_of_options_and_variants(tmp_path):
    cmake = """
        include(CheckCSourceCompiles)
        check_c_source_compiles("#ifndef __SSE4_2__\\n#error\\n#endif\\nint main(){}" HAVE)
        option(MINE "" OFF)
        add_library(lib SHARED a.c)
        target_compile_definitions(lib PRIVATE "VALUE=10*$<BOOL:${MINE}>+$<BOOL:${HAVE}>")
        manyarch_install(TARGETS lib DESTINATION pkg)"""
    files = FILES | {"a.c": "int value(void) { return VALUE; }"}
    build = Build(adopter(tmp_path / "project", cmake, files, THREE))

    def values(*options, **variables):
        run("cmake", build.folder, *options, **variables)
        build.compiled()
        return [build.value("value()", cpu) for cpu in ("Nehalem", "Haswell")]

    assert values() == [1, 1]
    assert values("-DMINE=ON") == [11, 11]
    assert values(MANYARCH_BUILD_VARIANTS="x86-64-v2") == [11, 11]
    assert values("-DMINE=OFF") == [1, 1]
    assert build.value("value()", "qemu64") == 0


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
@pytest.mark.parametrize("jobs", [1, 3])
def test_variants_share_one_pool_of_jobs(tmp_path, generator, jobs):
    sources = {f"s{i}.c": f"int f{i};" for i in range(3)}
    cmake = f"""
        if(NOT MANYARCH_VARIANT STREQUAL x86-64)
          add_library(lib SHARED {" ".join(sources)})
          manyarch_install(TARGETS lib DESTINATION pkg)
        endif()"""
    build = Build(
        adopter(tmp_path / "project", cmake, sources, THREE),
        generator,
        pause=0.5 if jobs > 1 else 0.05,
    )
    build.compiled(CMAKE_BUILD_PARALLEL_LEVEL=jobs)
    running = peak = 0
    for line in build.log.read_text().splitlines():
        running += 1 if line[0] == "+" else -1
        peak = max(peak, running)
    assert peak == jobs


def test_a_download_is_not_repeated(tmp_path):
    cmake = """
        include(FetchContent)
        FetchContent_Declare(Dep DOWNLOAD_COMMAND sh ${CMAKE_SOURCE_DIR}/fetch.sh <SOURCE_DIR>)
        FetchContent_MakeAvailable(Dep)
        add_library(lib SHARED ${dep_SOURCE_DIR}/dep.c)
        manyarch_install(TARGETS lib DESTINATION pkg)"""
    fetch = f'echo fetched >> "{tmp_path}/fetches"; echo "int f(void) {{ return 5; }}" > "$1/dep.c"'
    build = Build(adopter(tmp_path / "project", cmake, FILES | {"fetch.sh": fetch}, THREE))
    assert build.compiled() == {"dep.c": 3}
    assert (tmp_path / "fetches").read_text() == "fetched\n"


@pytest.mark.parametrize("reuse", [True, False])
def test_reuse_objects(tmp_path, reuse):
    settings = f"""
        cpu = ["x86-64", "x86-64+aes", {{isa = "x86-64+aes+pclmul", define.EXTRA = 1}},
               "x86-64-v3+aes+pclmul"]
        reuse-objects = {str(reuse).lower()}"""
    cmake = """
        add_library(lib SHARED plain.c tests.c defined.c)
        target_compile_definitions(lib PRIVATE EXTRA=$<BOOL:${EXTRA}>)
        manyarch_install(TARGETS lib DESTINATION pkg)"""
    files = FILES | {
        "plain.c": '#include <immintrin.h>\n#include "b.h"\nint plain(void) { return B; }',
        "tests.c": "int aes(void) {\n#ifdef __AES__\nreturn 1;\n#endif\nreturn 0; }",
        "defined.c": "int extra(void) { return EXTRA; }",
    }
    project = adopter(tmp_path / "project", cmake, files, settings)
    build = Build(project)
    counts = {"plain.c": 2, "tests.c": 3, "defined.c": 3}
    assert build.compiled() == (counts if reuse else dict.fromkeys(counts, 4))
    (project / "b.h").write_text("#define B 2")
    assert build.compiled() == {"plain.c": 2 if reuse else 4}
    assert [build.value(f"{name}()", "Westmere") for name in ("plain", "aes", "extra")] == [2, 1, 1]


def test_ccache_gets_hits_across_builds(tmp_path):
    project = adopter(tmp_path / "project", CMAKE.replace("b.c made.c)", "b.c)"), FILES, THREE)
    cache = {"CCACHE_DIR": tmp_path / "cache", "CMAKE_C_COMPILER_LAUNCHER": tool("ccache")}
    build_wheel(project, **cache)
    run("ccache", "--zero-stats", **cache)
    build_wheel(project, **cache)
    stats = dict(
        line.split() for line in run("ccache", "--print-stats", **cache).stdout.splitlines()
    )
    assert int(stats["direct_cache_hit"]) + int(stats["preprocessed_cache_hit"]) >= 8
    assert int(stats["cache_miss"]) <= 2  # CMake's own probes of the compiler.


def test_sccache_gets_hits_across_builds(tmp_path):
    project = adopter(tmp_path / "project", CMAKE.replace("b.c made.c)", "b.c)"), FILES, THREE)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        cache = {"SCCACHE_SERVER_PORT": unused.getsockname()[1]}
    cache |= {"SCCACHE_DIR": tmp_path / "cache", "CMAKE_C_COMPILER_LAUNCHER": tool("sccache")}
    run("sccache", "--start-server", **cache)
    try:
        for _ in range(2):
            run("sccache", "--zero-stats", **cache)
            build_wheel(project, **cache)
        report = run("sccache", "--show-stats", "--stats-format=json", **cache).stdout
    finally:
        run("sccache", "--stop-server", **cache)
    stats = json.loads(report)["stats"]
    assert sum(stats["cache_hits"]["counts"].values()) >= 8
    assert sum(stats["cache_misses"]["counts"].values()) <= 2


def test_the_same_sources_give_the_same_wheel(tmp_path):
    wheels = []
    for name in ("one", "another one"):
        files = FILES | {"b.c": "const char* where = __FILE__;"}
        project = adopter(tmp_path / name, CMAKE, files, THREE)
        os.utime(project / "a.c", (len(name), len(name)))
        (tmp_path / name / "tmp").mkdir()
        wheels.append(
            build_wheel(project, SOURCE_DATE_EPOCH=1700000000, TMPDIR=project / "tmp").wheel
        )
    assert Path.read_bytes(wheels[0]) == Path.read_bytes(wheels[1])
