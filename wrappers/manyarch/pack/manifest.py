"""Reading and writing manifests, and the rest of the loader's folder."""

import ast
import posixpath
import pprint
import shutil
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from ..errors import ManyarchError
from ..loader.find import HOME, MANIFEST_FILE
from ..loader.library import NoVariantError, check_manifest, unreadable
from ..resources import PACKAGE

Manifest = dict[str, Any]
MAX_BYTES = 16 << 20
_STUB_COMMENT = "# Written by manyarch: imports the best build of this extension module.\n"
_LOADER = PACKAGE / "loader"
_JOINED_HEADER = """\
# manyarch's loader (MIT-0). Its main modules are joined in this file, which answers to each of
# their names: finding them one by one would take a quarter of the time that a load adds.
import sys

sys.modules.update({{f"{{__name__}}.{{name}}": sys.modules[__name__] for name in {}}})
"""


def find_manifests(root: Path) -> dict[Path, Manifest]:
    """Each loader folder below `root`, with its manifest."""
    paths = sorted(root.rglob(f"{HOME}*/{MANIFEST_FILE}"))
    return {path.parent: read_manifest(path.parent, root) for path in paths}


def read_manifest(home: Path, root: Path) -> Manifest:
    """Read as data, since a wheel's code is not to be run."""
    label = home.relative_to(root).as_posix()
    try:
        try:
            if (home / MANIFEST_FILE).stat().st_size > MAX_BYTES:
                raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
            text = (home / MANIFEST_FILE).read_text(encoding="utf-8")
            manifest: Manifest = ast.literal_eval(text.partition("MANIFEST = ")[2])
        except (OSError, SyntaxError, ValueError, TypeError, MemoryError, RecursionError) as error:
            raise unreadable(label, error) from error
        check_manifest(label, manifest)
    except NoVariantError as error:
        raise ManyarchError(str(error)) from None
    for file in (manifest["probe"], *listed_files(manifest)):
        if not (home / file).resolve().is_relative_to(root.resolve()):
            raise ManyarchError(f'The manifest in {label} names "{file}", outside the wheel.')
    return manifest


def listed_files(manifest: Manifest) -> list[str]:
    """Every variant's files, relative to the loader's folder."""
    entries = (entry for entries in manifest["libraries"].values() for entry in entries)
    return sorted({file for entry in entries for file in entry["files"]})


def write_loader(home: Path, manifest: Manifest) -> None:
    home.mkdir(parents=True, exist_ok=True)
    _copy_loader(home, manifest["family"])
    literal = pprint.pformat(manifest, width=100, compact=True, sort_dicts=False)
    _write(home / MANIFEST_FILE, f"# Written by manyarch.\nMANIFEST = {literal}\n")
    imports = filter(None, map(_import_of, [manifest["probe"], *listed_files(manifest)]))
    _write(
        home / "frozen.py",
        "# Written by manyarch, and never run: PyInstaller reads it to find every variant.\n"
        "def imports():\n" + "".join(f"    {line}\n" for line in [*imports, "return"]),
    )


def write_stub(root: Path, folder: str, module: str, home: str, target: str) -> None:
    """What Python imports in an extension module's place. Folders are relative to `root`."""
    find = f"from {_import_path(folder, home)} import redirect as _redirect\n"
    if posixpath.dirname(home) == folder:
        # Only at run time is it known whether the folder is a package or is on sys.path.
        line = f"{posixpath.basename(home)} import redirect as _redirect\n"
        find = f"if __package__:\n    from .{line}else:\n    from {line}"
    _write(
        root / folder / f"{module}.py", f"{_STUB_COMMENT}{find}\n_redirect(__name__, {target!r})\n"
    )


def write_forwarder(root: Path, folder: str, home: str) -> None:
    """Lets a folder whose loader is further up import it as its own."""
    _write(
        root / folder / f"{HOME}.py", f"from {_import_path(folder, home)} import *  # noqa: F403\n"
    )


def is_stub(path: Path) -> bool:
    return path.suffix == ".py" and path.read_bytes().startswith(_STUB_COMMENT.encode())


def plain_modules(home: Path, manifest: Manifest) -> set[Path]:
    """Where a plain build would put each extension module that has a stub."""
    paths = {home.parent / file.partition("/")[2] for file in listed_files(manifest)}
    stubs = {path: path.parent / f"{path.name.partition('.')[0]}.py" for path in paths}
    return {path for path, stub in stubs.items() if stub.is_file() and is_stub(stub)}


def refuse_shadows(home: Path, manifest: Manifest) -> None:
    """Python prefers an extension module's binary to the stub that picks a variant."""
    for plain in sorted(plain_modules(home, manifest)):
        stem = plain.name.partition(".")[0]
        for path in (plain, *(plain.with_name(stem + each) for each in EXTENSION_SUFFIXES)):
            if path.exists():
                raise left_over(path)


def left_over(binary: Path) -> ManyarchError:
    return ManyarchError(
        f"{binary} is left from another build, and Python would import it in place of every "
        "variant. Delete it."
    )


def joined_modules(family: str) -> list[Path]:
    """The loader's modules that every load needs, each after those that it imports."""
    paths = (
        _LOADER / f"{n}.py" for n in ("isa", "choose", "native", "library", family, "__init__")
    )
    return [path for path in paths if path.exists()]


def _copy_loader(home: Path, family: str) -> None:
    joined = joined_modules(family)
    for source in _LOADER.glob("*.py"):
        if source not in joined and source.name != "find.py":
            shutil.copyfile(source, home / source.name)
    header = _JOINED_HEADER.format([path.stem for path in joined[:-1]])
    sources = (path.read_text(encoding="utf-8") for path in joined)
    _write(home / "__init__.py", "\n\n".join([header, *sources]))


def _import_path(folder: str, home: str) -> str:
    if "/" not in home and home != HOME:
        return home  # At the top level.
    levels = posixpath.relpath(home, folder or ".").split("/").count("..")
    return "." * (1 + levels) + posixpath.basename(home)


def _import_of(file: str) -> str | None:
    *folders, name = file.split("/")
    stem = name.partition(".")[0]
    if name.endswith((".so", ".pyd")) and all(part.isidentifier() for part in [*folders, stem]):
        return f"from .{'.'.join(folders)} import {stem}  # noqa: F401"
    return None


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="\n")
