"""Arrays that may be larger than memory, and NumPy's files read as such. Nothing is unpickled."""

import contextlib
import dataclasses
import math
import mmap
import shutil
import struct
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

SUFFIXES = (".npz", ".npy")

_SMALL_BYTES = 2**26
_PIECE_STEPS = 2**14
_HEADERS = {
    (1, 0): np.lib.format.read_array_header_1_0,
    (2, 0): np.lib.format.read_array_header_2_0,
}


class Scratch:
    """A nameless file in the temporary folder, which lasts as long as any array in it."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    @property
    def end(self) -> int:
        self.file.flush()
        return self.file.seek(0, 2)


@dataclasses.dataclass(frozen=True)
class DiskArray:
    """It is mapped anew for each access, as a lasting map would keep all that it has touched."""

    home: Path | Scratch
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    order: str = "C"

    @classmethod
    def zeros(cls, shape: tuple[int, ...], dtype: np.dtype) -> "DiskArray":
        scratch = Scratch()
        scratch.file.truncate(math.prod(shape) * dtype.itemsize)
        return cls(scratch, 0, shape, dtype)

    def reshape(self, shape: tuple[int, ...]) -> "DiskArray":
        """Only to add or drop axes of length one, if the order is Fortran's."""
        return dataclasses.replace(self, shape=shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        return np.array(self._mapped(mmap.ACCESS_READ)[key])

    def __setitem__(self, key: Any, values: Any) -> None:
        self._mapped(mmap.ACCESS_WRITE)[key] = values

    def _mapped(self, access: int) -> np.ndarray:
        """Not `np.memmap`, which takes longer to open than a short recording takes to read."""
        if isinstance(self.home, Scratch):
            pages = mmap.mmap(self.home.file.fileno(), 0, access=access)
        else:
            with self.home.open("rb", buffering=0) as file:
                pages = mmap.mmap(file.fileno(), 0, access=access)
        order: Any = self.order
        return np.ndarray(self.shape, self.dtype, pages, self.offset, order=order)


@dataclasses.dataclass(frozen=True, eq=False)
class Excerpt:
    """Some steps of one example of an `(examples, time, channels)` array, read when sliced."""

    array: np.ndarray | DiskArray
    example: int
    steps: range | np.ndarray

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, part: slice) -> np.ndarray:
        steps = self.steps[part]
        key = slice(steps.start, steps.stop) if isinstance(steps, range) else steps
        return self.array[self.example, key]

    def cut(self, part: slice) -> "Excerpt":
        return Excerpt(self.array, self.example, self.steps[part])

    def pieces(self) -> Iterator[np.ndarray]:
        return (self[start : start + _PIECE_STEPS] for start in range(0, len(self), _PIECE_STEPS))


def read_arrays(path: Path, wanted: Collection[str]) -> dict[str, Any]:
    """The `wanted` arrays of an `.npz`, with None for its others. An `.npy` is just `x`.

    A large `x` stays on disk, unpacked into the temporary folder if it is compressed.
    """
    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                return {"x": _read(file, "x", path, start=0)}
        with zipfile.ZipFile(path) as archive:
            arrays: dict[str, Any] = {}
            for member in archive.infolist():
                name = member.filename.removesuffix(".npy").lower()
                with archive.open(member) as file:
                    start = _start_of(member, path)
                    arrays[name] = _read(file, name, path, start) if name in wanted else None
            return arrays
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise OSError(
            f"{path} is not a whole NumPy file ({error}): save it again with np.savez"
        ) from None


def _read(file: IO[bytes], name: str, path: Path, start: int | None) -> np.ndarray | DiskArray:
    """`start` is where the array's own file begins within `path`, unless it is compressed."""
    with _as_damage():
        shape, fortran, dtype = _HEADERS[np.lib.format.read_magic(file)](file)
    if dtype.hasobject:
        raise ValueError(
            f"{name} in {path} is a pickled array of objects, and loading one could run code: "
            "save numbers or text instead, with recordings padded to one length and `lengths` "
            "beside them"
        )
    size, order = math.prod(shape) * dtype.itemsize, "F" if fortran else "C"
    if name != "x" or size <= _SMALL_BYTES:
        file.seek(0)
        with _as_damage():
            return np.lib.format.read_array(file, allow_pickle=False)
    if start is None:
        scratch = Scratch()
        shutil.copyfileobj(file, scratch.file)
        array, room = DiskArray(scratch, 0, shape, dtype, order), scratch.end
    else:
        array = DiskArray(path.resolve(), start + file.tell(), shape, dtype, order)
        room = path.stat().st_size - array.offset
    if room < size:
        raise EOFError(f"{name} ends early")
    return array


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError) as error:
        raise EOFError(error) from None


def _start_of(member: zipfile.ZipInfo, path: Path) -> int | None:
    if member.compress_type != zipfile.ZIP_STORED:
        return None
    with path.open("rb") as file:
        file.seek(member.header_offset)
        # A local header of 30 bytes ends with the lengths of the two fields that follow it.
        return member.header_offset + 30 + sum(struct.unpack("<26xHH", file.read(30)))
