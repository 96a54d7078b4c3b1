"""Finding a data set: at the given path, in `TCNJAX_DATA`, or in the user's cache."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path

import platformdirs


@dataclasses.dataclass(frozen=True)
class PublicSet:
    """Files that their makers publish under one address, with their SHA-256 checksums."""

    folder: str
    url: str
    checksums: Mapping[str, str]

    def find(self, name: str, path: str | None) -> Path:
        """The file `name`, given a path to it, to its folder, or none at all."""
        if path is None:
            return mirrored(self.folder, name) or self._download(name)
        given = existing(path)
        if given.is_file() and len(self.checksums) == 1:
            return given
        folder = given if given.is_dir() else given.parent
        # Browsers often unpack a download.
        for file in (folder / name, folder / name.removesuffix(".gz")):
            if file.is_file():
                return file
        raise FileNotFoundError(f"{folder} has no {name}: give the folder that holds it")

    def _download(self, name: str) -> Path:
        import pooch  # Slow to import, and rarely needed.

        cache = platformdirs.user_cache_path("tcnjax") / "data" / self.folder
        try:
            return Path(pooch.retrieve(self.url + name, self.checksums[name], name, cache))
        except (OSError, ValueError) as error:
            cause = "it does not match its checksum" if type(error) is ValueError else error
            raise OSError(
                f"could not download {self.url}{name} ({cause}): fetch it and pass it with --data"
            ) from error


def mirrored(folder: str, name: str) -> Path | None:
    """A set's file in `TCNJAX_DATA`, if it is there."""
    mirror = os.environ.get("TCNJAX_DATA")
    return file if mirror and (file := Path(mirror, folder, name)).exists() else None


def given_or_mirrored(path: str | None, folder: str, name: str) -> str:
    """The path of a set that cannot be downloaded. `name` is one of its files."""
    if path is not None:
        return path
    if (file := mirrored(folder, name)) is None:
        raise FileNotFoundError(
            f"{folder} is not downloaded for you: pass the folder that holds {name} with --data"
        )
    return str(file.parent)


def existing(path: str) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        raise FileNotFoundError(f"{path} does not exist: check the path given for the data")
    return found
