"""Which object files a variant takes from another build. support/reuse.py does the taking."""

import marshal
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from ...plan.variants import Plan, Variant
from .exchange import quote

_LAUNCHER = Path(__file__).parent.parent / "support" / "reuse.py"

# Features that compilers seldom use unless the source asks for them.
SELDOM_UNASKED = frozenset(
    """
    adx aes f16c gfni kl pclmul rdrnd rdseed sha sha512 sm3 sm4 vaes vpclmulqdq widekl
    avxifma avxneconvert avxvnni avxvnniint8 avxvnniint16
    avx512bf16 avx512bitalg avx512fp16 avx512ifma avx512vbmi avx512vbmi2 avx512vnni
    avx512vp2intersect amx-bf16 amx-complex amx-fp16 amx-int8 amx-tile
    bf16 crc i8mm sha2 sha3
    """.split()  # noqa: SIM905
)


def donors(plan: Plan, variant: Variant) -> list[Variant]:
    """The variants whose objects this one may take under reuse-objects, best first."""
    if not plan.settings.reuse_objects or variant.backend != "cpu":
        return []
    features = variant.isa.features
    return [
        lower
        for lower in reversed(plan.variants)
        if lower.backend == "cpu"
        and lower.env == variant.env
        and features - SELDOM_UNASKED <= lower.isa.features < features
    ]


def shares_objects(plan: Plan, variant: Variant) -> bool:
    return bool(donors(plan, variant)) or any(variant in donors(plan, v) for v in plan.variants)


def build_folder(plan: Plan, variant: Variant, outer_dir: Path) -> Path:
    return outer_dir if variant is plan.first else outer_dir / "manyarch" / variant.folder


def launcher_line(binary_dir: Path) -> str:
    """The CMake that puts the launcher in front of a build's compilers.

    It names nothing in this environment: an isolated build has a new one each time, and a changed
    command would recompile a kept build folder.
    """
    table = _table(binary_dir)
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    words = [python, "-IS", str(table.with_name(_LAUNCHER.name)), str(table)]
    command = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
    return f"set_property(GLOBAL PROPERTY MANYARCH_LAUNCHER {quote(command.replace('$', '$$'))})"


def write_table(plan: Plan, variant: Variant, outer_dir: Path, once: Iterable[str] = ()) -> None:
    """Writes the launcher too. `once` holds the object folders of targets that are built once."""
    here = build_folder(plan, variant, outer_dir)
    table = {
        "here": str(here),
        "first": str(outer_dir),
        "once": [f"{folder}/" for folder in once],
        "shares": shares_objects(plan, variant),
        "donors": [str(build_folder(plan, donor, outer_dir)) for donor in donors(plan, variant)],
        "own_flags": [*variant.flags, *(f"-m{name}" for name in sorted(variant.isa.features))],
    }
    _table(here).write_bytes(marshal.dumps(table))
    shutil.copyfile(_LAUNCHER, _table(here).with_name(_LAUNCHER.name))


def _table(binary_dir: Path) -> Path:
    return binary_dir / "manyarch" / "reuse.marshal"
