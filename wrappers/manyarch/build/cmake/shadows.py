"""Python prefers an extension module's binary to its stub, so none may be left beside one."""

from collections.abc import Iterator
from pathlib import Path

from ...pack.manifest import find_manifests, left_over, plain_modules
from ...plan.settings import read_pyproject
from .configure import Outer


def refuse_in_sources(outer: Outer, package: str, file: str) -> None:
    """scikit-build-core copies a package's source folder into the wheel, with old builds in it."""
    if not (outer.pyproject and package and "SKBUILD" in outer.variables):
        return
    top, *rest = package.split(".")
    for folder in _source_folders(outer.pyproject, top):
        path = folder.joinpath(*rest, file)
        if path.exists() and outer.binary_dir != Path(outer.variables["CMAKE_SOURCE_DIR"]):
            raise left_over(path)


def remove_installed(packed: Path, prefix: Path) -> None:
    """Remove what a plain install() of the same modules once put in the prefix."""
    for home, manifest in find_manifests(packed).items():
        for path in plain_modules(home, manifest):
            (prefix / path.relative_to(packed)).unlink(missing_ok=True)


def _source_folders(pyproject: Path, top: str) -> Iterator[Path]:
    settings = read_pyproject(pyproject).get("tool", {}).get("scikit-build", {})
    packages = settings.get("wheel", {}).get("packages", [top, f"src/{top}", f"python/{top}"])
    if not isinstance(packages, dict):
        packages = {folder: folder for folder in packages}
    yield from (pyproject.parent / f for name, f in packages.items() if Path(name).name == top)
