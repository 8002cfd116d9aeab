"""Extension modules under manyarch_install."""

import shutil
import sys

import pytest

from helpers import LEVEL_MACRO, adopter, build_and_install, build_wheel, cli, python, run, tool
from samples import CRASH_ON_LOAD, FIND_PYTHON, UNRUNNABLE, c_module

TWO = 'cpu = ["x86-64", "x86-64-v2"]'
LOW = {"MANYARCH_CPU": "x86-64"}
BINDINGS = {
    "pybind11": (
        "find_package(pybind11 CONFIG REQUIRED)\npybind11_add_module(_core NO_EXTRAS core.cpp)",
        "core.cpp",
        """
        #include <pybind11/pybind11.h>
        namespace py = pybind11;
        struct Box { int value; };
        PYBIND11_MODULE(_core, m) {
          m.def("level", [] { return LEVEL; });
          py::class_<Box>(m, "Box").def(py::init<int>()).def_readonly("value", &Box::value)
              .def(py::pickle([](const Box& b) { return b.value; }, [](int v) { return Box{v}; }));
        }""",
    ),
    "nanobind": (
        "find_package(nanobind CONFIG REQUIRED)\nnanobind_add_module(_core core.cpp)",
        "core.cpp",
        """
        #include <nanobind/nanobind.h>
        namespace nb = nanobind;
        struct Box { int value; };
        NB_MODULE(_core, m) {
          m.def("level", [] { return LEVEL; });
          nb::class_<Box>(m, "Box").def(nb::init<int>()).def_ro("value", &Box::value)
              .def("__getstate__", [](const Box& b) { return b.value; })
              .def("__setstate__", [](Box& b, int v) { new (&b) Box{v}; });
        }""",
    ),
    "cython": (
        """add_custom_command(OUTPUT core.c
            COMMAND Python::Interpreter -m cython ${CMAKE_SOURCE_DIR}/pkg/_core.pyx -o core.c)
        Python_add_library(_core MODULE WITH_SOABI core.c)
        target_include_directories(_core PRIVATE .)""",
        "level.h",
        "",
    ),
}
PYX = """
cdef extern from "level.h":
    int LEVEL
def level():
    return LEVEL
cdef class Box:
    cdef readonly int value
    def __init__(self, value):
        self.value = value
"""


@pytest.mark.parametrize("binding", BINDINGS)
def test_a_module_stays_what_it_was(tmp_path, binding):
    cmake, file, source = BINDINGS[binding]
    cmake = f"{FIND_PYTHON}{cmake}\nmanyarch_install(TARGETS _core DESTINATION pkg)"
    files = {file: LEVEL_MACRO + source, "pkg/__init__.py": "from . import _core"}
    files |= {"pkg/_core.pyx": PYX, "pkg/_core.pyi": "def level() -> int: ..."}
    project = adopter(tmp_path / "project", cmake, files, TWO, languages="C CXX")
    site = build_and_install(project, "cmake.build-type=None")
    assert (site / "pkg" / "_core.pyi").exists()

    save = """
        import os, pickle, pkg, pkg._core as core
        assert core is pkg._core and core.__name__ == core.Box.__module__ == "pkg._core"
        assert os.path.dirname(core.__file__) == pkg.__path__[0]
        print(core.level(), pickle.dumps(core.Box(7)).hex())
    """
    saved = dict(python(site, save, **env).stdout.split() for env in (LOW, {}))
    assert list(saved) == ["1", "2"]
    for env, other in ((LOW, "2"), ({}, "1")):
        restore = f"import pickle; print(pickle.loads(bytes.fromhex('{saved[other]}')).value)"
        assert python(site, restore, **env).stdout == "7\n"

    children = """
        import importlib, multiprocessing, operator
        from pkg import _core
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                print(pool.apply(operator.attrgetter("value"), [_core.Box(3)]))
        print(importlib.reload(_core).level())
    """
    assert python(site, children).stdout.split() == ["3", "3", "2"]


def test_top_level_modules_of_two_projects(tmp_path):
    site = []
    for name, options in (("first", "USE_SABI 3.11"), ("second", "")):
        cmake = f"""{FIND_PYTHON}
            Python_add_library({name} MODULE WITH_SOABI {options} core.c)
            manyarch_install(TARGETS {name} DESTINATION .)"""
        project = adopter(tmp_path / name, cmake, {"core.c": c_module(name)}, TWO, f"{name}-dist")
        site.append(build_and_install(project, *(["wheel.py-api=cp311"] if options else [])))
    assert not {path.name for path in site[0].iterdir()} & {path.name for path in site[1].iterdir()}
    assert list(site[0].rglob("first.abi3.so"))
    code = "import first, second; print(first.__name__, first.level(), second.level())"
    assert python(site, code, MANYARCH_PIN="second=x86-64").stdout == "first 2 1\n"
    select = "import manyarch; print(manyarch.select('first', 'first').selected)"
    assert run(sys.executable, "-c", select, PYTHONPATH=site[0]).stdout == "x86-64-v2\n"


def test_the_prefix_is_the_package(tmp_path):
    cmake = f"""{FIND_PYTHON}
        Python_add_library(_core MODULE WITH_SOABI core.c)
        manyarch_install(TARGETS _core DESTINATION .)"""
    files = {"core.c": c_module("_core"), "pkg/__init__.py": "from ._core import level"}
    site = build_and_install(adopter(tmp_path / "p", cmake, files, TWO), "wheel.install-dir=pkg")
    assert python(site, "import pkg; print(pkg.level())").stdout == "2\n"
    assert (site / "pkg" / "_manyarch").is_dir()


def linking_project(folder, name, offset, install):
    cmake = f"""{FIND_PYTHON}
        add_library(helper SHARED helper.c)
        set_target_properties(helper PROPERTIES VERSION 1.0 SOVERSION 1)
        Python_add_library(_core MODULE WITH_SOABI core.c)
        target_link_libraries(_core PRIVATE helper)
        {install}"""
    files = {
        "helper.c": LEVEL_MACRO + f"int helper(void) {{ return {offset} + LEVEL; }}",
        "core.c": "int helper(void);" + c_module("_core", "helper()"),
        f"{name}/__init__.py": "from ._core import level",
    }
    return build_and_install(adopter(folder / name, cmake, files, TWO, name))


def test_linked_libraries_are_picked_with_the_module_and_kept_apart(tmp_path):
    sites = [
        linking_project(tmp_path, "a", 10, "manyarch_install(TARGETS _core helper DESTINATION a)"),
        linking_project(tmp_path, "b", 20, "manyarch_install(TARGETS _core DESTINATION b)"),
    ]
    code = "import a, b; print(a.level(), b.level())"
    assert python(sites, code).stdout == "12 22\n"
    assert python(sites, code, MANYARCH_PIN="a=x86-64").stdout == "11 22\n"
    assert len(list(sites[0].rglob("libhelper*"))) == 2

    next(sites[1].rglob("for_x86_64_v2/libhelper*")).write_bytes(b"\x7fELF")
    done = python(sites, code)
    assert done.stdout == "12 21\n"
    assert "is damaged" in done.stderr


def test_a_library_installed_the_plain_way_is_built_once(tmp_path):
    install = """install(TARGETS helper DESTINATION a/lib)
        manyarch_install(TARGETS _core DESTINATION a)"""
    site = linking_project(tmp_path, "a", 10, install)
    assert python(site, "import a; print(a.level())").stdout == "11\n"


@pytest.mark.parametrize("own_call", ["", "manyarch_install(TARGETS counter DESTINATION pkg/lib)"])
def test_modules_in_two_folders_share_one_picked_library(tmp_path, own_call):
    cmake = f"""{FIND_PYTHON}
        add_library(counter SHARED counter.c)
        foreach(name a b)
          Python_add_library(_${{name}} MODULE WITH_SOABI ${{name}}.c)
          target_link_libraries(_${{name}} PRIVATE counter)
          manyarch_install(TARGETS _${{name}} DESTINATION pkg/${{name}})
        endforeach()
        {own_call}"""
    files = {f"{name}.c": "int count(void);" + c_module(f"_{name}", "count()") for name in "ab"}
    files["counter.c"] = LEVEL_MACRO + "int count(void) { static int n; return 10 * LEVEL + ++n; }"
    site = build_and_install(adopter(tmp_path / "p", cmake, files | {"pkg/__init__.py": ""}, TWO))
    code = "from pkg.a import _a; from pkg.b import _b; print(_a.level(), _b.level())"
    assert python(site, code).stdout == "21 22\n"
    assert python(site, code, **LOW).stdout == "11 12\n"
    assert "_b: x86-64-v2" in cli("info", "pkg.b", PYTHONPATH=site).stdout
    if own_call:
        code += "; from pkg.lib._manyarch import load; print(load('counter').count())"
        assert python(site, code).stdout == "21 22\n23\n"


def test_no_other_build_of_a_module_is_left_to_be_imported(tmp_path):
    cmake = f"""{FIND_PYTHON}
        set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${{CMAKE_SOURCE_DIR}}/src/pkg)
        Python_add_library(_core MODULE WITH_SOABI core.c)
        manyarch_install(TARGETS _core DESTINATION pkg)"""
    files = {"core.c": c_module("_core"), "src/pkg/__init__.py": "from ._core import level"}
    project = adopter(tmp_path / "p", cmake, files, TWO, name="pkg")
    site = build_and_install(project)
    assert python(site, "import pkg; print(pkg.level())").stdout == "2\n"
    assert "_core: x86-64-v2" in cli("info", "PKG", PYTHONPATH=site).stdout  # The project's name.

    # A plain build does write there, and its install has to take that file away.
    options = ["-GNinja", f"-DPython_EXECUTABLE={sys.executable}"]
    run("cmake", "-S", project, "-B", tmp_path / "build", *options)
    run("cmake", "--build", tmp_path / "build")
    assert "is left from another build" in build_wheel(project, status="failure").output
    left = shutil.copy(next(project.glob("src/pkg/*.so")), site / "pkg")
    for command in ("info", "audit"):
        assert f"{left} is left from" in cli(command, site / "pkg", status=2).stderr
    run("cmake", "--install", tmp_path / "build", "--prefix", site)
    assert python(site, "import pkg; print(pkg.level())").stdout == "2\n"


def test_a_module_that_is_installed_both_ways(tmp_path):
    install = "install(TARGETS _core DESTINATION a)\nmanyarch_install(TARGETS _core DESTINATION a)"
    with pytest.raises(AssertionError, match='"_core" is also installed by install'):
        linking_project(tmp_path, "a", 0, install)


def test_a_module_loads_in_a_python_without_ctypes(tmp_path):
    site = linking_project(tmp_path, "a", 0, "manyarch_install(TARGETS _core DESTINATION a)")
    code = "import sys; sys.modules['_ctypes'] = None; import a; print(a.level())"
    assert python(site, code).output == "2\n"
    assert python(site, code, cpu="qemu64").output == "1\n"

    best = next(site.rglob("for_x86_64_v2/_core*"))
    run(tool("patchelf"), "--add-needed", "libabsent.so", best)
    done = python(site, code)
    assert done.stdout == "1\n"
    assert "libabsent.so: cannot open" in done.stderr


def test_threads_that_import_at_once(tmp_path):
    site = linking_project(tmp_path, "a", 0, "manyarch_install(TARGETS _core DESTINATION a)")
    (site / "a" / "__init__.py").write_text("")
    code = """
        import sys, threading
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-6)
        barrier = threading.Barrier(16)
        def work(_):
            barrier.wait()
            from a._core import level
            return level
        print({f() for f in set(ThreadPoolExecutor(16).map(work, range(16)))})
    """
    for _ in range(5):
        assert python(site, code).stdout == "{2}\n"


def test_a_build_step_imports_a_variant_that_cannot_run_here(tmp_path):
    cmake = f"""{FIND_PYTHON}
        Python_add_library(_core MODULE WITH_SOABI core.c)
        add_custom_command(TARGET _core POST_BUILD
            COMMAND Python::Interpreter -c "import _core" VERBATIM)
        manyarch_install(TARGETS _core DESTINATION pkg)"""
    files = {"core.c": c_module("_core") + CRASH_ON_LOAD, "pkg/__init__.py": ""}
    site = build_and_install(
        adopter(tmp_path / "p", cmake, files, f'cpu = ["x86-64", "{UNRUNNABLE}"]')
    )
    assert len(list(site.rglob("_core*.so"))) == 2
    assert python(site, "from pkg import _core; print(_core.level())").stdout == "1\n"
