"""How a command or a function is measured: in a new process, with nothing compiled.

A child's peak memory starts from its parent's, so this process imports and makes nothing large.
"""

import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from experiments.benchmarks.harness import new_worker, peak_megabytes, timed

type Record = dict[str, Any]

_QUICK_SECONDS, _SLOW_SECONDS = 0.05, 20


@dataclasses.dataclass(frozen=True)
class Case:
    """`prepare` takes a size and a folder for its files. What has no `unit` has one size."""

    name: str
    prepare: Callable[[int, Path], Any]
    unit: str = ""
    small: int = 1
    large: int = 1

    @property
    def sizes(self) -> list[int]:
        return [self.small, self.large, 10 * self.large] if self.unit else [self.small]

    def measure(self, sizes: Sequence[int], folder: Path) -> list[Record]:
        raise NotImplementedError


class Command(Case):
    """`prepare` returns the words after `tcnjax`."""

    def measure(self, sizes: Sequence[int], folder: Path) -> list[Record]:
        with new_worker() as worker:
            lines = [worker.submit(self.prepare, size, folder).result() for size in sizes]
        return [run_command(*words) for words in lines]


class Function(Case):
    """`prepare` returns the call, which is timed once as it compiles, and then again."""

    def measure(self, sizes: Sequence[int], folder: Path) -> list[Record]:
        with new_worker() as worker:
            return [worker.submit(_call, self.prepare, size, folder).result() for size in sizes]


def run_command(*words: object) -> Record:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
        line, start = [sys.executable, "-m", "tcnjax", *map(str, words)], time.perf_counter()
        settings = os.environ | {"XDG_CACHE_HOME": scratch}
        process = subprocess.Popen(line, cwd=scratch, env=settings, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{' '.join(line)} failed: {log.read().decode()[-2000:]}")
    return {"seconds": [round(seconds, 2)], "megabytes": round(peak_megabytes(usage))}


def _call(prepare: Callable[[int, Path], Any], size: int, folder: Path) -> Record:
    import jax

    call = prepare(size, folder)

    def seconds() -> float:
        return timed(lambda: jax.block_until_ready(call()))

    times = [seconds()]
    if times[0] < _SLOW_SECONDS:
        again = seconds()
        times.append(min(seconds() for _ in range(5)) if again < _QUICK_SECONDS else again)
    return {"seconds": [float(f"{x:.3g}") for x in times], "megabytes": round(peak_megabytes())}
