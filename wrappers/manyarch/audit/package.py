"""Audits a wheel or a folder, holding each binary to what its manifest declares."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import ManyarchError
from ..loader.isa import FAMILIES, Isa, parse_isa
from ..pack.manifest import Manifest, find_manifests, refuse_shadows
from ..pack.wheels import tree_files, unpacked
from . import audit_file
from .magic import format_of
from .report import Report


def audit_path(path: Path, cpu: Isa | None, allow: Sequence[str]) -> tuple[list[Report], list[str]]:
    """The reports, and the `audit.allow` entries that were in force."""
    if not path.exists():
        raise ManyarchError(f"{path} does not exist.")
    if path.is_dir():
        return _audit_tree(path.resolve(), cpu, allow)
    if path.suffix == ".whl" and path.is_file():
        with unpacked(path) as root:
            return _audit_tree(root.resolve(), cpu, allow)
    return audit_file(path, str(path), cpu, allow), list(allow)


def _audit_tree(
    root: Path, cpu: Isa | None, extra: Sequence[str]
) -> tuple[list[Report], list[str]]:
    limits: dict[Path, Isa | None] = {}
    allow, passed, declared = [], [], []
    for home, manifest in find_manifests(root).items():
        entries, recorded = manifest.get("allow", []), manifest.get("audit", [])
        _check_audit_fields(entries, recorded, home.relative_to(root))
        refuse_shadows(home, manifest)
        allow += entries
        passed += recorded
        for file, isa in _variant_files(manifest):
            path = (home / file).resolve()
            if format_of(path) is None:
                raise ManyarchError(f"{path.relative_to(root)} is missing, or is not a binary.")
            limits[path] = _lowest([isa, limits.get(path)])
            declared.append(isa)
        limits[(home / manifest["probe"]).resolve()] = None  # It runs before any choice is made.
    allow = list(dict.fromkeys([*allow, *extra]))
    others = cpu or _lowest(declared)
    reports = []
    for name in tree_files(root):
        if format_of(path := root / name):
            reports += audit_file(path, name, limits.get(path, others), allow, " ".join(passed))
    return reports, allow


def _variant_files(manifest: Manifest) -> list[tuple[str, Isa | None]]:
    files: list[tuple[str, Isa | None]] = []
    for entries in manifest["libraries"].values():
        for entry in entries:
            isa = parse_isa(entry["isa"]) if manifest["family"] in FAMILIES else None
            if isa:  # What keeps a CPU safe is the list that the loader checks.
                isa.features &= frozenset(entry["features"])
            files += ((file, isa) for file in entry["files"])
    return files


def _lowest(isas: Sequence[Isa | None]) -> Isa | None:
    return min(filter(None, isas), key=lambda isa: isa.rank, default=None)


def _check_audit_fields(allow: object, records: object, home: Path) -> None:
    if isinstance(allow, list) and isinstance(records, list):
        texts = [*allow, *records]
        if all(isinstance(text, str) and "\0" not in text for text in texts):
            return
    raise ManyarchError(f"The manifest in {home} is damaged: its audit fields have the wrong form.")
