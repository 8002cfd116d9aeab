"""manyarch build: a project that knows nothing of manyarch, through its own backend."""

import dataclasses
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ...errors import ManyarchError
from ...pack.binaries import strip
from ...pack.layout import AuditError, Packer, Tree, summary
from ...pack.wheels import move_wheel, source_folder, write_wheel
from ...plan.settings import Settings, read_settings
from ...plan.toolchain import default_toolchain
from ...plan.variants import Plan, Variant, make_plan
from ...report import say
from ..jobs import for_each, job_count
from ..stand_in import stand_in_environment
from .compilers import NATIVE
from .contents import Contents
from .runner import Backend, Built, ConfigSettings, open_backend


def build_project(
    src: Path, output: Path, cpu: str, allow: Sequence[str], config: ConfigSettings, isolated: bool
) -> Path:
    with source_folder(src) as source, tempfile.TemporaryDirectory(prefix="manyarch-") as name:
        work = Path(name).resolve()
        if not any((source / file).is_file() for file in ("pyproject.toml", "setup.py")):
            raise ManyarchError(f"{src} has no pyproject.toml or setup.py.")
        if output.exists() and not output.is_dir():
            raise ManyarchError(f"{output} is not a folder.")
        settings = read_settings(source / "pyproject.toml")
        if _uses_manyarch_install(source):
            if allow:
                raise ManyarchError(
                    "this project uses manyarch_install: set audit.allow, not --allow."
                )
            with open_backend(source, work, config, isolated) as backend:
                env = {**backend.environment, **({"MANYARCH_BUILD_VARIANTS": cpu} if cpu else {})}
                return move_wheel(backend.build_wheel(work / "all", env, "", []), output)
        plan = _plan(settings, cpu, allow)
        with open_backend(source, work, config, isolated) as backend:
            first, replace = _build_first(plan, backend)
            contents = Contents(first.root, _project_name(first))
            for line in contents.advice():
                say(line)
            for path in first.wrappers.not_linked(contents.members):
                say(f"{path} was not built from source here, so it is the same in every variant.")
            others = (
                _build_others(plan, backend, first, contents, replace) if contents.members else []
            )
        _pack(plan, first, others, contents, work / "packed")
        return write_wheel(work / "packed", first.wheel_name, output)


def _uses_manyarch_install(source: Path) -> bool:
    lists = [*source.glob("CMakeLists.txt"), *source.glob("*/CMakeLists.txt")]
    call = re.compile(rb"^\s*(?i:find_package)\s*\(\s*manyarch\b", re.MULTILINE)
    at_top = [
        path
        for path in lists
        if not (path.parent / "pyproject.toml").exists() or path.parent == source
    ]
    return any(call.search(path.read_bytes()) for path in at_top)


def _plan(settings: Settings, cpu: str, allow: Sequence[str]) -> Plan:
    if sys.platform == "win32":
        raise ManyarchError("on Windows, only projects that use manyarch_install can be built.")
    settings = dataclasses.replace(settings, audit_allow=(*settings.audit_allow, *allow))
    plan = make_plan(settings, default_toolchain(), cpu)
    if any(variant.backend != "cpu" for variant in plan.variants):
        raise ManyarchError(
            "GPU variants can be built only by a project that uses manyarch_install."
        )
    return plan


def _project_name(built: Built) -> str:
    return built.wheel_name.partition("-")[0]


def _build_first(plan: Plan, backend: Backend) -> tuple[Built, list[str]]:
    """Also returns the project's own flags that the variants' replace."""
    replace = list(NATIVE)
    first = backend.build_variant(plan.first, replace, job_count(), {})
    # Only a finished build shows whether a flag is the project's or a single file's.
    if wide := first.wrappers.library_wide_flags(plan.toolchain, plan.first):
        say(f"the project compiles with {' '.join(wide)}, so it is built again without that")
        replace += wide
        try:
            first = backend.build_variant(plan.first, replace, job_count(), {})
        except ManyarchError as error:
            raise ManyarchError(
                f"{error}\nThe project builds only with {' '.join(wide)}. If it needs those "
                "features, name them in every ISA that is given to --cpu."
            ) from None
    if seen := first.wrappers.seen(replace):
        say(f"each variant's flags replace the project's {' '.join(seen)}")
    return first, replace


def _build_others(
    plan: Plan, backend: Backend, first: Built, contents: Contents, replace: Sequence[str]
) -> list[Built]:
    jobs = job_count()
    at_once = min(jobs, len(plan.others))

    def build(variant: Variant) -> Built:
        extra = {}
        if not plan.runs_here(variant):
            modules = [first.root / path for path in contents.members]
            path = backend.environment.get("PYTHONPATH", "")
            extra = stand_in_environment(backend.folder(variant), modules, path)
        return backend.build_variant(variant, replace, jobs // at_once, extra)

    return for_each(build, plan.others, at_once)


def _pack(
    plan: Plan, first: Built, others: Sequence[Built], contents: Contents, root: Path
) -> None:
    stripper = (shutil.which("strip") or "") if first.wrappers.saw_strip else ""
    shutil.copytree(first.root, root)
    for path in (*contents.members, *contents.spare):
        (root / path).unlink()
    project = _project_name(first)
    packer = Packer(plan, root, contents.home, [project, *contents.top_level_names], stripper)
    for path in sorted(contents.binaries.keys() - {*contents.members, *contents.spare}):
        packer.audit(plan.first, root / path, path)
        if stripper:
            strip(root / path, stripper, plan.toolchain.system)
    builds = {built.variant.name: built for built in (first, *others)}
    if contents.members:
        packer.add(project, [_tree(builds[variant.name], contents) for variant in plan.variants])
    try:
        rows = packer.finish()
    except AuditError as error:
        raise ManyarchError(f"{error}\nOr give each entry to this command with --allow.") from None
    seconds = {name: built.seconds for name, built in builds.items()}
    say(f"built\n{summary(rows, seconds)}" if rows else "built the baseline only")


def _tree(built: Built, contents: Contents) -> Tree:
    members = {path: built.root / path for path in contents.members}
    for path, file in members.items():
        if not file.exists():
            raise ManyarchError(
                f"the {built.variant.name} build has no {path}, as the first has.{built.errors}"
            )
    targets = contents.targets
    return Tree(
        built.variant, members, targets, targets.values(), contents.anchored, contents.fixed
    )
