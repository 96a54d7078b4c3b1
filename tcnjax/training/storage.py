"""What differs between a local folder and a bucket, which can neither rename nor lock."""

import contextlib
import os
import uuid
from collections.abc import Iterator

import filelock
from etils import epath

_LOCK = ".lock"
_PARTIAL = ".partial"


def locate(path: str | os.PathLike) -> epath.Path:
    """A path that means the same from any working directory."""
    if not is_bucket(path):
        located = epath.Path(path).expanduser().resolve()
        if "\\" in located.as_posix():  # TensorStore reads it as a slash, and saves elsewhere.
            raise ValueError(f"cannot keep a run at {located}: choose a path with no backslash")
        return located
    if not os.fspath(path).startswith("gs://"):
        raise ValueError(f"cannot keep a run at {path}: give a local folder or a gs:// path")
    return epath.Path(path)


def is_bucket(path: str | os.PathLike) -> bool:
    return "://" in os.fspath(path)


def names_in(folder: epath.Path) -> set[str]:
    """What a folder holds, our lock and any write that was cut off aside."""
    names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    return {name for name in names if name != _LOCK and not name.endswith(_PARTIAL)}


def write_whole(file: epath.Path, contents: str | bytes) -> None:
    """A reader, or a run that is killed meanwhile, finds the old contents or the new."""
    data = contents.encode() if isinstance(contents, str) else contents
    if is_bucket(file):  # An object appears only once it is complete.
        file.write_bytes(data)
        return
    partial = file.with_name(f".{uuid.uuid4().hex}{_PARTIAL}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(file)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise OSError(
            f"could not write {file} ({error.strerror}): make room or check its permissions, "
            "and repeat the command"
        ) from error


def set_aside(folder: epath.Path) -> None:
    """Frees the name of a damaged folder. A bucket can only do so by removing it."""
    if is_bucket(folder):
        folder.rmtree()
    else:
        folder.rename(folder.with_name(f"{folder.name}.damaged-{uuid.uuid4().hex[:6]}"))


def require_unlocked(folder: epath.Path) -> None:
    if not is_bucket(folder) and (folder / _LOCK).exists():
        with lock(folder):
            pass


@contextlib.contextmanager
def lock(folder: epath.Path) -> Iterator[None]:
    """An operating-system lock, which dies with its process."""
    if is_bucket(folder):
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise BlockingIOError(
            f"another process is training in {folder}: wait for it, or choose another --out"
        ) from None
    with held:
        for partial in folder.glob(f".*{_PARTIAL}"):
            partial.unlink()
        yield
