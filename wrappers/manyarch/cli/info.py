"""manyarch info"""

import argparse
import json
import textwrap
from pathlib import Path

from ..loader.find import find_homes, host, selections
from ..loader.gpu import describe
from ..loader.gpu_probe import probe
from ..loader.library import read_environment
from ..pack.manifest import refuse_shadows
from ..report import table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", nargs="?", help="an import name or a folder")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    # Libraries first: their probe then serves for the host too.
    libraries = selections(args.package) if args.package else []
    for home, manifest in find_homes(args.package) if args.package else ():
        refuse_shadows(Path(home), dict(manifest))
    machine = host()
    backends = {v.backend for each in libraries for v in each.variants} if args.package else None
    is_off = (environment := read_environment()) and environment.gpu == "off"
    gpus = {b: probe(b) for b in ("cuda", "hip") if not is_off and b in (backends or [b])}
    if args.json:
        facts = {**machine.as_dict(), "gpus": gpus}
        report = {"host": facts, "libraries": [each.as_dict() for each in libraries]}
        print(json.dumps(report, indent=2))
        return 0
    print(f"host: {machine.isa}")
    features = " ".join(name for name in machine.family.features if name in machine.features)
    print(textwrap.indent(textwrap.fill(features, 96, break_on_hyphens=False), "  "))
    if withheld := machine.lacks(machine.withheld):
        print("  " + withheld.replace("needs ", "not "))
    for backend, found in gpus.items():
        driver = f", driver for CUDA {found['driver']}" if "driver" in found else ""
        for index, device in enumerate(found["devices"]):
            print(f"  {backend}:{index} {describe(backend, device)}{driver}")
        if found.get("fault"):
            print(f"  {backend}: {found['why']}")
    for library in libraries:
        print(f"{library.name}: {library.selected or 'no variant runs here'}")
        print(table([("*" * (v is library.variant), v.name, v.reason) for v in library.variants]))
        if library.path:
            print(f"  {library.path}")
    return 0
