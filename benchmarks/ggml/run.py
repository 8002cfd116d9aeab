"""manyarch against ggml's own multi-variant build. Usage: run.py LLAMA_CPP_PYTHON_SDIST"""

import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from manyarch.pack.wheels import source_folder

HERE = Path(__file__).resolve().parent
HASWELL = "x86-64+avx2+f16c+fma+bmi2"
SKYLAKE = f"{HASWELL}+avx512bw+avx512cd+avx512dq+avx512vl"
ZEN4 = f"{SKYLAKE}+avx512vbmi+avx512vnni+avx512bf16"
THEIR_SETS = [
    *("x86-64", "x86-64+sse4.2", "x86-64+avx", "x86-64+f16c", "x86-64+f16c+fma"),
    *(HASWELL, f"{HASWELL}+avxvnni", SKYLAKE, f"{SKYLAKE}+avx512vbmi", f"{SKYLAKE}+avx512vnni"),
    *(f"{SKYLAKE}+avx512vbmi+avx512vnni", f"{SKYLAKE}+avx512vnni+avx512bf16"),
    *(ZEN4, f"{ZEN4}+amx-int8"),
]
SHORT = ["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "x86-64-v4+avx512vnni"]
# Each build's variants, whether it reuses objects, and the share of ggml's time that it may take.
CASES = {
    "ggml's own": (None, False, 1.0),
    "the same 14": (THEIR_SETS, False, 1.0),
    "the same 14, reuse-objects": (THEIR_SETS, True, 0.6),
    "five, reuse-objects": (SHORT, True, 0.5),
}
TURN_SECONDS = 4


class Build:
    """A configure, build and install that runs only during its turns."""

    def __init__(self, folder, ggml, variants, reuse, share):
        self.folder, self.share, self.seconds = folder, share, 0.0
        folder.mkdir()
        options = [f"-DGGML_SOURCE={ggml}", "-DCMAKE_BUILD_TYPE=Release"]
        if variants:
            settings = f"[tool.manyarch]\ncpu = {variants}\nreuse-objects = {json.dumps(reuse)}"
            (folder / "pyproject.toml").write_text(settings)
            options += ["-DOURS=ON", f"-DMANYARCH_PYPROJECT={folder / 'pyproject.toml'}"]
        steps = [
            shlex.join(["cmake", "-GNinja", "-S", str(HERE), "-B", "build", *options]),
            "cmake --build build",
            'cmake --install build --prefix "$PWD" --strip',
        ]
        self.script, self.process = f"({' && '.join(steps)}) > log 2>&1", None

    def signal(self, name):
        subprocess.run(["pkill", f"-{name}", "--session", str(self.process.pid)])

    def take_turn(self):
        """Whether there is more to do."""
        start = time.perf_counter()
        if self.process:
            self.signal("CONT")
        else:
            options = {"shell": True, "cwd": self.folder, "start_new_session": True}
            self.process = subprocess.Popen(self.script, **options)
        with suppress(subprocess.TimeoutExpired):
            if self.process.wait(TURN_SECONDS * self.share):
                sys.exit((self.folder / "log").read_text())
        self.signal("STOP")
        self.seconds += time.perf_counter() - start
        self.signal("STOP")  # For a process that began during the first.
        return self.process.poll() != 0

    def size(self):
        files = (path for path in (self.folder / "lib").rglob("*") if path.is_file())
        return sum(path.lstat().st_size for path in files)

    def seconds_with_no_change(self):
        start = time.perf_counter()
        subprocess.run(["cmake", "--build", self.folder / "build"], check=True, capture_output=True)
        return time.perf_counter() - start


def take_turns(builds):
    """A shared machine's speed drifts by a tenth within minutes. This way all builds feel it."""
    try:
        while builds:
            builds = [build for build in builds if build.take_turn()]
    finally:
        for build in builds:
            if build.process:
                build.signal("KILL")


def compare_matmul(theirs, ours):
    def once(folder):
        return json.loads(
            subprocess.check_output([sys.executable, HERE / "matmul.py", folder / "lib"])
        )

    rounds = [(once(theirs), once(ours)) for _ in range(41)]
    (their_name, kinds), (our_name, _) = rounds[0]
    for kind in kinds:
        # Neighbours in time are compared, as either's best may fall in a faster minute.
        ratio = statistics.median(their[1][kind] / our[1][kind] for their, our in rounds)
        print(f"{kind} matmul: {our_name} is {ratio:.2f} times {their_name}")


def main(sdist):
    with source_folder(sdist) as source, tempfile.TemporaryDirectory() as work:
        ggml = source / "vendor/llama.cpp/ggml"
        builds = [Build(Path(work, str(i)), ggml, *case) for i, case in enumerate(CASES.values())]
        take_turns(builds)
        peer = builds[0]
        for label, build in zip(CASES, builds, strict=True):
            print(
                f"{label:28} {build.seconds:4.0f} s ({build.seconds / peer.seconds:.2f})  "
                f"{build.size() / 1e6:4.1f} MB ({build.size() / peer.size():.2f})  "
                f"no change: {build.seconds_with_no_change():.1f} s",
                flush=True,
            )
        compare_matmul(peer.folder, builds[-1].folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
