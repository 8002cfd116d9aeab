"""A compiler launcher that takes another build's object file where that will do.

Usage: reuse.py TABLE COMPILER ARGUMENT...
It starts once per source file, so it imports little: json or shutil would double its time.
"""

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PREPROCESSOR_FLAGS = ("-D", "-U", "-I")
_FLAGS_WITH_A_PATH = ("-o", "-c", "-MF", "-MT", "-isystem", "-include")
# GCC's and clang's guards. That header is left out of the digest, and is half of the work.
_SKIP_IMMINTRIN = ["-D_IMMINTRIN_H_INCLUDED", "-D__IMMINTRIN_H"]


def main(table_path: str, command: list[str]) -> int:
    with open(table_path, "rb") as file:
        table = marshal.load(file)
    output = argument(command, "-o")
    if output.endswith((".o", ".obj")):
        relative = os.path.relpath(output, table["here"]).replace(os.sep, "/")
        if donor := built_once(table, relative, command) or built_lower(table, relative, command):
            with open(donor, "rb") as source, open(output, "wb") as copy:
                copy.write(source.read())
            return 0
    if os.name != "nt":
        os.execvp(command[0], command)
    import subprocess

    return subprocess.call(command)


def built_once(table: "dict[str, Any]", relative: str, command: list[str]) -> str | None:
    """The first build's object, for a target that is the same in every variant."""
    donor = os.path.join(table["first"], relative)
    if not (relative.startswith(tuple(table["once"])) and os.path.exists(donor)):
        return None
    if depfile := argument(command, "-MF"):
        target = argument(command, "-MT") or argument(command, "-o")
        with open(depfile, "w", encoding="utf-8") as file:
            file.write(f"{escape(target)}: {escape(donor)}\n")
    return donor


def built_lower(table: "dict[str, Any]", relative: str, command: list[str]) -> str | None:
    """A lower variant's object, made from the same code with the same options."""
    if not table["shares"]:
        return None
    key = fingerprint(table, command)
    with open(os.path.join(table["here"], relative + ".key"), "w", encoding="ascii") as file:
        file.write(key)
    for donor in (os.path.join(folder, relative) for folder in table["donors"]):
        if key and os.path.exists(donor) and os.path.exists(donor + ".key"):
            with open(donor + ".key", encoding="ascii") as file:
                if file.read() == key:
                    return donor
    return None


def fingerprint(table: "dict[str, Any]", command: list[str]) -> str:
    """A digest of what the compiler would see, less the variant's features. Writes the depfile."""
    import hashlib
    import re
    import subprocess

    preprocess = ["-E" if each == "-c" else each for each in command]
    preprocess[command.index("-o") + 1] = "-"
    done = subprocess.run([*preprocess, *_SKIP_IMMINTRIN], capture_output=True)
    if done.returncode or "-c" not in command:
        return ""
    options = [
        each
        for before, each in zip(["", *command], command, strict=False)
        if before not in _FLAGS_WITH_A_PATH
        and not each.startswith(_PREPROCESSOR_FLAGS)
        and each not in table["own_flags"]
    ]
    digest = hashlib.sha256(repr(options).encode())
    parts = re.split(rb'\n# \d+ "([^\n]*)"[ \d]*(?=\n)', done.stdout)
    for file, text in zip(parts[1::2], parts[2::2], strict=True):
        # The intrinsics' own headers test every feature, and hold no code until it is called.
        if not re.search(rb"/include/(\w*intrin|arm_\w+)\.h$", file):
            digest.update(b"".join(line + b"\n" for line in text.splitlines() if line.strip()))
    return digest.hexdigest() if len(parts) > 1 else ""


def argument(command: list[str], flag: str) -> str:
    return command[command.index(flag) + 1] if flag in command[:-1] else ""


def escape(path: str) -> str:
    return path.replace(" ", "\\ ").replace("#", "\\#").replace("$", "$$")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
