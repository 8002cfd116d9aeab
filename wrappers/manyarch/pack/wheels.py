"""Opening wheels and sdists within limits, and writing wheels whole or not at all."""

import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath, PureWindowsPath

from ..errors import ManyarchError

MAX_BYTES = 8 << 30
MAX_MEMBERS = 200_000
_ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError)


@contextmanager
def unpacked(wheel: Path) -> Iterator[Path]:
    """A temporary folder that holds a wheel's files."""
    with tempfile.TemporaryDirectory(prefix="manyarch-") as folder:
        unpack(wheel, Path(folder))
        yield Path(folder)


@contextmanager
def source_folder(source: Path) -> Iterator[Path]:
    """A project folder as it is, or an sdist's, unpacked."""
    if source.is_dir():
        yield source.resolve()
    elif source.name == "pyproject.toml" and source.is_file():
        yield source.resolve().parent
    elif source.name.endswith((".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")):
        with unpacked(source) as root:
            children = list(root.iterdir())
            yield children[0] if len(children) == 1 and children[0].is_dir() else root
    else:
        problem = (
            "is neither a project folder nor an sdist" if source.exists() else "does not exist"
        )
        raise ManyarchError(f"{source} {problem}.")


def unpack(archive: Path, folder: Path) -> None:
    try:
        if archive.suffix in (".whl", ".zip"):
            with zipfile.ZipFile(archive) as zipped:
                _check(archive, ((info.filename, info.file_size) for info in zipped.infolist()))
                for info in zipped.infolist():
                    path = zipped.extract(info, folder)
                    if info.external_attr >> 16 & 0o100:
                        os.chmod(path, 0o755)
        else:
            with tarfile.open(archive) as tarred:
                _check(archive, ((info.name, info.size) for info in tarred))
                _check_links(archive, tarred.getmembers())
                tarred.extraction_filter = getattr(tarfile, "data_filter", None)  # From 3.11.4.
                tarred.extractall(folder)
    except _ARCHIVE_ERRORS as error:
        raise ManyarchError(f"{archive} cannot be unpacked: {error}") from None


def write_wheel(root: Path, name: str, folder: Path) -> Path:
    from wheel.wheelfile import WheelFile

    with tempfile.TemporaryDirectory(prefix="manyarch-") as scratch:
        with WheelFile(Path(scratch, name), "w") as wheel:
            wheel.write_files(str(root))
        return move_wheel(Path(scratch, name), folder)


def move_wheel(wheel: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    # A move between file systems is a copy, so it goes by way of a name that is no wheel's.
    partial = folder / f".{wheel.name}.{os.getpid()}.part"
    try:
        shutil.move(wheel, partial)
        return partial.replace(folder / wheel.name)
    finally:
        partial.unlink(missing_ok=True)


def tree_files(root: Path) -> list[str]:
    return sorted(path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())


def _check_links(archive: Path, members: Sequence[tarfile.TarInfo]) -> None:
    """Nothing may be written through a link, which could lead anywhere."""
    links = {PurePosixPath(info.name) for info in members if info.issym()}
    for info in members:
        _check(archive, [(info.linkname, 0)] if info.islnk() else [])
        path = PurePosixPath(info.linkname if info.islnk() else info.name)
        if links.intersection(path.parents if info.issym() else (path, *path.parents)):
            raise ManyarchError(
                f'{archive} holds "{info.name}", which would land outside its folder.'
            )


def _check(archive: Path, members: Iterable[tuple[str, int]]) -> None:
    total = 0
    for count, (name, size) in enumerate(members, 1):
        path = PureWindowsPath(name)  # It knows both kinds of separator.
        if path.anchor or ".." in path.parts:
            raise ManyarchError(f'{archive} holds "{name}", which would land outside its folder.')
        total += size
        if total > MAX_BYTES or count > MAX_MEMBERS:
            raise ManyarchError(
                f"{archive} is too large: the limits are {MAX_BYTES >> 30} GiB unpacked "
                f"and {MAX_MEMBERS:,} files."
            )
