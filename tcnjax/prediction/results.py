"""Predictions gathered in the order of the data's rows, and written as arrays or as a table."""

import dataclasses
import math
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tcnjax.data.recordings.recorded import Recorded
from tcnjax.inference import Piece
from tcnjax.new_files import new_file

Allocate = Callable[[tuple[int, ...], np.dtype], Any]

_CELLS = 2**19


@dataclasses.dataclass(frozen=True)
class Results:
    """Arrays with a row for each recording or step, in memory or on disk.

    Attributes:
        shape: What the rows stand for, such as `(examples, time)`.
        about: Small arrays to store beside them.
        parts: The names along the second axis, such as those of the classes.
        keys: The columns that say which row is which, for a slice of the rows. Where there is a
            `step`, it is -1 on padding.
    """

    arrays: dict[str, Any]
    shape: tuple[int, ...]
    about: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    parts: list[Any] | None = None
    keys: Callable[[slice], dict[str, Any]] = lambda _: {}

    def in_memory(self) -> dict[str, np.ndarray]:
        shaped = {name: a[:].reshape(self.shape + a.shape[1:]) for name, a in self.arrays.items()}
        return shaped | self.about

    def write_arrays(self, path: Path) -> None:
        with new_file(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            for name, array in (self.arrays | self.about).items():
                shape = self.shape + array.shape[1:] if name in self.arrays else array.shape
                header = {"descr": array.dtype.str, "fortran_order": False, "shape": shape}
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.lib.format.write_array_header_1_0(file, header)
                    for rows in _slices([array]):
                        file.write(array[rows].tobytes())

    def write_table(self, path: Path) -> None:
        from tcnjax.series import write_table  # Slow to import.

        write_table(map(self._frame, _slices(list(self.arrays.values()))), path)

    def _frame(self, rows: slice) -> Any:
        import pandas as pd

        columns = self.keys(rows)
        for name, array in self.arrays.items():
            if (values := array[rows]).shape[1:] in ((), (1,)):
                columns[name] = values.ravel()
                continue
            parts = self.parts or range(values.shape[1])
            columns |= {f"{name}_{part}": values[:, at] for at, part in enumerate(parts)}
        frame = pd.DataFrame(columns)
        return frame[frame["step"] >= 0] if "step" in frame else frame


def gather(
    recorded: Recorded, pieces: Iterable[Piece], per_step: bool, allocate: Allocate
) -> Results:
    """Step for step as the data had them, whatever order they were predicted in."""
    count = len(recorded.x)
    starts, total = _starts(recorded) if per_step else (range(count), count)
    arrays: dict[str, Any] = {}
    for index, start, outputs in pieces:
        size = len(outputs["prediction"])
        steps = recorded.x[index].steps[start : start + size] if per_step else range(1)
        if per_step:
            # Counted from one, so that what is never written stands out.
            outputs = outputs | {"index": np.c_[np.full(size, index), 1 + start + np.arange(size)]}
        for name, values in outputs.items():
            if name not in arrays:
                arrays[name] = allocate((total, *values.shape[1:]), values.dtype)
            arrays[name][_shifted(steps, starts[index])] = values
    index = arrays.pop("index", None)
    is_table = recorded.shape is None
    names = np.array(recorded.names) if is_table else np.arange(count)
    about = {"recording": names} if is_table else {}
    if not per_step:
        return Results(arrays, (count,), about, keys=lambda rows: {"recording": names[rows]})

    def keys(rows: slice) -> dict[str, Any]:
        recordings, steps = index[rows].T
        times = {} if recorded.times is None else {"time": recorded.times[rows]}
        return {"recording": names[recordings], "step": steps - 1, **times}

    return Results(
        arrays, recorded.shape or (total,), about | {"lengths": recorded.lengths}, keys=keys
    )


def _starts(recorded: Recorded) -> tuple[list[int], int]:
    """The row at which each recording's own example or file begins, and how many there are."""
    firsts: dict[int, int] = {}
    total = 0
    for x in recorded.x:
        if id(x.array) not in firsts:
            firsts[id(x.array)], total = total, total + math.prod(x.array.shape[:2])
    return [firsts[id(x.array)] + x.example * x.array.shape[1] for x in recorded.x], total


def _shifted(steps: range | np.ndarray, by: int) -> slice | np.ndarray:
    return slice(steps.start + by, steps.stop + by) if isinstance(steps, range) else steps + by


def _slices(arrays: list[Any]) -> Iterator[slice]:
    rows = max(_CELLS // sum(math.prod(array.shape[1:]) for array in arrays), 1)
    return (slice(start, start + rows) for start in range(0, arrays[0].shape[0], rows))
