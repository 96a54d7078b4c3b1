"""What a run writes about itself as it goes: rows of metrics, TensorBoard events and a trace."""

import contextlib
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from tcnjax import hosts
from tcnjax.training import tables
from tcnjax.training.folder import RunFolder

Row = dict[str, Any]
_SECONDS_BETWEEN_WRITES = 5


class Journal:
    """Keeps the rows up to `step`, and rewrites `metrics.jsonl` whole as rows are added."""

    def __init__(self, folder: RunFolder, step: int, tensorboard: bool) -> None:
        self._folder, self._tensorboard = folder, tensorboard
        stored = folder.read_metrics() if hosts.is_primary() else []
        self._lines = [json.dumps(row) + "\n" for row in stored if row["step"] <= step]
        self._unwritten: list[Row] = []
        self._due = 0.0

    def add(self, row: Row) -> None:
        self._lines.append(json.dumps(row) + "\n")
        self._unwritten.append(row)
        if time.monotonic() >= self._due:
            self.write()

    def write(self) -> None:
        began = time.monotonic()
        self._folder.write("metrics.jsonl", "".join(self._lines))
        if self._tensorboard and self._unwritten and hosts.is_primary():
            # A bucket cannot append, so each write is a file. TensorBoard reads them by name.
            name = f"tensorboard/events.out.tfevents.{time.time_ns()}"
            self._folder.write(name, _events(self._unwritten))
        self._unwritten = []
        # However long the file and however slow the storage, this takes a hundredth of the time.
        now = time.monotonic()
        self._due = now + max(_SECONDS_BETWEEN_WRITES, 100 * (now - began))


@contextlib.contextmanager
def profiling(folder: RunFolder) -> Iterator[None]:
    """Traces the primary host into `profile/`, for XProf, TensorBoard or Perfetto."""
    if not hosts.is_primary():
        yield
        return
    with tempfile.TemporaryDirectory() as scratch:
        with jax.profiler.trace(scratch):
            yield
        for file in filter(Path.is_file, Path(scratch).rglob("*")):
            folder.write(f"profile/{file.relative_to(scratch).as_posix()}", file.read_bytes())


def _events(rows: list[Row]) -> bytes:
    from tensorboardX import SummaryWriter  # Slow to import.

    with tempfile.TemporaryDirectory() as scratch:
        # Purging hides what a killed run had logged past the step that it resumed from.
        with SummaryWriter(scratch, purge_step=rows[0]["step"]) as writer:
            for row in rows:
                for name, value in tables.flatten(row).items():
                    if name != "step":
                        writer.add_scalar(name.replace(".", "/"), value, row["step"])
        return b"".join(file.read_bytes() for file in sorted(Path(scratch).iterdir()))
