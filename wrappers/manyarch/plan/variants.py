"""The plan: which variants to build, and how."""

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from ..errors import ManyarchError
from ..loader.choose import Host
from ..loader.environment import Environment, items
from ..loader.isa import Family, Isa
from ..loader.library import probe_host
from ..report import say
from .flags import default_isas, fp_contract_off, isa_flags
from .gpu.builds import GpuBuild
from .gpu.choose import choose_builds, names_gpu_variants
from .probe import temporary_probe
from .settings import CpuEntry, Settings, read_isa
from .toolchain import Toolchain
from .workarounds import Build, LeftOutError, apply


@dataclass(frozen=True)
class Variant:
    name: str
    isa: Isa
    backend: str = "cpu"
    flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    define: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    workarounds: tuple[str, ...] = ()
    gpu: GpuBuild | None = None

    @property
    def folder(self) -> str:
        """Its name as a Python identifier, so that PyInstaller can follow an import into it."""
        return "for_" + re.sub(r"\W+", "_", self.name, flags=re.ASCII)


@dataclass(frozen=True)
class Plan:
    settings: Settings
    toolchain: Toolchain
    variants: tuple[Variant, ...]  # Worst first.
    # What is built before the others, and gives the files that all share. It is the worst
    # variant if that can serve, and otherwise a baseline build that is left out of the wheel.
    first: Variant
    host: Host | None  # The build machine, unless this is a cross build.

    @property
    def others(self) -> list[Variant]:
        return [variant for variant in self.variants if variant is not self.first]

    def runs_here(self, variant: Variant) -> bool:
        return self.host is not None and variant.isa.features <= self.host.features


def make_plan(
    settings: Settings,
    toolchain: Toolchain,
    only: str = "",
    default: str = "",
    cmake: Mapping[str, str] | None = None,
) -> Plan:
    """`only` overrides MANYARCH_BUILD_VARIANTS, and `default` stands in where that is unset.

    `cmake` holds the variables of the configure that asks, if one does.
    """
    environment = Environment(os.environ)
    family = toolchain.family
    host = None
    if not toolchain.is_cross:
        host = environment.limit(probe_host(family, lambda: temporary_probe(toolchain)))
    key = "--cpu" if only else "MANYARCH_BUILD_VARIANTS"
    wanted = items(only or os.environ.get(key, "")) or items(default)
    declared = [entry for entry in settings.cpu if entry.isa.family.name == family.name]
    ours = declared or [CpuEntry(isa) for isa in default_isas(toolchain)]
    cpu_wanted = [name for name in wanted if not names_gpu_variants(name)]
    only_gpu = wanted and not cpu_wanted
    entries = [] if only_gpu else choose_entries(ours, family, host, cpu_wanted, key)
    variants = _cpu_variants(settings, toolchain, entries, are_named=bool(declared or wanted))
    builds = choose_builds(settings, toolchain, wanted, cmake or {})
    variants += tuple(_gpu_variant(settings, toolchain, build) for build in builds)
    if not variants:
        raise ManyarchError(f"no variant is left of those that {key} names.")
    first = variants[0]
    # The first build's programs run during the build, and its libraries serve every variant.
    serves_all = all(first.isa.features <= variant.isa.features for variant in variants)
    if not serves_all or first.gpu or first.env or (host and host.lacks(first.isa.features)):
        base = next(
            (e for e in settings.cpu if e.isa == family.baseline), CpuEntry(family.baseline)
        )
        first = _cpu_variant(settings, toolchain, CpuEntry(base.isa, base.define))
    return Plan(settings, toolchain, variants, first, host)


def choose_entries(
    declared: Sequence[CpuEntry], family: Family, host: Host | None, wanted: Sequence[str], key: str
) -> list[CpuEntry]:
    """The family's entries, narrowed to those that are wanted, worst first."""
    ours = sorted(declared, key=lambda entry: entry.isa.rank)
    chosen: dict[Isa, CpuEntry] = {}
    for name in wanted:
        if name.lower() in ("all", "cpu"):
            chosen |= {entry.isa: entry for entry in ours}
        elif name.lower() == "native":
            runnable = [e for e in ours if host and e.isa.features <= host.features]
            if not runnable:
                raise ManyarchError(f"{key} is native, and no variant runs on this machine.")
            chosen[runnable[-1].isa] = runnable[-1]
        elif (isa := read_isa(key, name)).family.name == family.name:
            chosen[isa] = next((entry for entry in ours if entry.isa == isa), CpuEntry(isa))
    if wanted and not chosen:
        raise ManyarchError(f"{key} names no variant for {family.name}, the compiler's target.")
    return sorted(chosen.values(), key=lambda entry: entry.isa.rank) or ours


def _cpu_variants(
    settings: Settings, toolchain: Toolchain, entries: Sequence[CpuEntry], are_named: bool
) -> tuple[Variant, ...]:
    with ThreadPoolExecutor(os.cpu_count()) as executor:  # Each waits for the compiler's probes.
        planned = [executor.submit(_cpu_variant, settings, toolchain, entry) for entry in entries]
    variants = []
    for future in planned:
        try:
            variants.append(future.result())
        except LeftOutError as error:
            # A variant that was asked for by name is given up only on the project's own word.
            is_last = future is planned[-1] and not variants
            if is_last or (are_named and not error.workaround.is_chosen):
                raise
            say(f"leaving a variant out: {error}")
    return tuple(variants)


def _cpu_variant(settings: Settings, toolchain: Toolchain, entry: CpuEntry) -> Variant:
    flags = isa_flags(toolchain, entry.isa)
    if not settings.fp_contract:
        flags += fp_contract_off(toolchain)
    build = apply(settings.workarounds, Build(toolchain, entry.isa, tuple(flags)))
    return Variant(
        entry.isa.name,
        entry.isa,
        flags=build.flags,
        link_flags=build.link_flags,
        define=entry.define,
        env=entry.env,
        workarounds=build.applied,
    )


def _gpu_variant(settings: Settings, toolchain: Toolchain, build: GpuBuild) -> Variant:
    host_code = _cpu_variant(settings, toolchain, CpuEntry(build.isa, build.define, build.env))
    return replace(
        host_code,
        name=build.name,
        backend=build.toolkit.backend,
        link_flags=(*host_code.link_flags, *build.link_flags),
        workarounds=(*host_code.workarounds, *build.workarounds),
        gpu=build,
    )
