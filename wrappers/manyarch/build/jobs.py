"""One pool of jobs for all variants' builds."""

import os
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from ..errors import ManyarchError

T = TypeVar("T")
R = TypeVar("R")
PARALLEL_LEVEL = "CMAKE_BUILD_PARALLEL_LEVEL"


def job_count() -> int:
    """What the user asked for, or one job a core: compilers that share one run 5% slower."""
    if level := os.environ.get(PARALLEL_LEVEL, "").strip():
        if not level.isdecimal() or int(level) < 1:
            raise ManyarchError(f'{PARALLEL_LEVEL} is "{level}", which is no number of jobs.')
        return int(level)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def for_each(work: Callable[[T], R], things: Sequence[T], at_once: int) -> list[R]:
    """Work on several things at once. After a failure no more are started."""
    failed, all_started = threading.Event(), threading.Event()

    def attempt(thing: T) -> R | None:
        # The executor never joins a thread whose start was interrupted, so that one must not work.
        all_started.wait()
        try:
            return None if failed.is_set() else work(thing)
        except BaseException:
            failed.set()
            raise

    with ThreadPoolExecutor(max(at_once, 1)) as executor:
        try:
            results = executor.map(attempt, things)
            all_started.set()
            return list(results)  # type: ignore[arg-type]
        finally:
            failed.set()
            all_started.set()


class Pool:
    """Where build tools cannot share jobs: one build at a time, with all of them."""

    def __init__(self, jobs: int) -> None:
        self.environment = {PARALLEL_LEVEL: str(jobs), "MAKEFLAGS": ""}
        self.descriptors: tuple[int, ...] = ()
        self._turn = threading.Lock()
        self._failure: BaseException | None = None

    @contextmanager
    def slot(self) -> Iterator[None]:
        """The right to start a build. Once one has failed, it raises that failure instead."""
        with self._token():
            if self._failure:
                raise self._failure
            try:
                yield
            except BaseException as error:
                self._failure = self._failure or error
                raise

    def run(self, command: Sequence[object], env: Mapping[str, str], what: str) -> None:
        variables = {**os.environ, **env}
        variables.pop(PARALLEL_LEVEL, None)  # As -j, it would make a tool leave the job server.
        run_quietly(command, {**variables, **self.environment}, what, descriptors=self.descriptors)

    @contextmanager
    def _token(self) -> Iterator[None]:
        with self._turn:
            yield


class JobServer(Pool):
    """GNU make's protocol. A build's first job runs on the token that is taken to start it."""

    def __init__(self, jobs: int, fifo: Path, by_name: bool) -> None:
        super().__init__(jobs)
        os.mkfifo(fifo)
        # Two descriptors, because make turns the one it is given non-blocking.
        self._tokens, self._theirs = os.open(fifo, os.O_RDWR), os.open(fifo, os.O_RDWR)
        os.write(self._tokens, b"+" * min(jobs, 4096))
        self.descriptors = () if by_name else (self._theirs,)
        address = f"fifo:{fifo}" if by_name else f"{self._theirs},{self._theirs}"
        self.environment = {"MAKEFLAGS": f" -j{jobs} --jobserver-auth={address}"}

    @contextmanager
    def _token(self) -> Iterator[None]:
        token = os.read(self._tokens, 1)
        try:
            yield
        finally:
            os.write(self._tokens, token)


@contextmanager
def open_pool(protocol: str | None) -> Iterator[Pool]:
    """`protocol` is how the build tool joins a job server: "fifo", "pipe", or None."""
    jobs = job_count()
    with tempfile.TemporaryDirectory(prefix="manyarch-") as folder:
        if protocol and hasattr(os, "mkfifo") and " " not in folder:
            yield JobServer(jobs, Path(folder, "jobs"), by_name=protocol == "fifo")
        else:
            yield Pool(jobs)


def run_quietly(
    command: Sequence[object],
    env: Mapping[str, str],
    what: str,
    cwd: str | None = None,
    descriptors: Sequence[int] = (),
) -> str:
    """Run a command and return its output, which is shown only if it fails."""
    done = subprocess.run(
        [str(part) for part in command],
        env=env,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        pass_fds=descriptors,
    )
    if done.returncode:
        raise ManyarchError(f"{what} failed:\n{done.stdout.rstrip()}\n\n{what} failed: see above.")
    return done.stdout
