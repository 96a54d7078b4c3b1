"""The folder that a launch ships: wheels, the hosts' scripts, and the files that a run reads."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from experiments.launch.shell import Command, LaunchError

SCRIPTS = Path(__file__).resolve().parent
CHECKOUT = SCRIPTS.parents[1]


def build(folder: Path, packages: Sequence[Path], script: str) -> list[Command]:
    scripts = [str(SCRIPTS / name) for name in ("install.sh", "task.sh", script)]
    wheel = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir"]
    return [
        ["mkdir", "-p", str(folder / "files")],
        ["cp", *scripts, str(folder)],
        [*wheel, str(folder / "wheels"), str(CHECKOUT), *map(str, packages)],
    ]


def install_arguments(args: argparse.Namespace, accelerator: str) -> list[str]:
    """For install.sh. Versions follow this machine's, so a restart gets what you tested with."""
    major, minor = sys.version_info[:2]
    if (major, minor) < (3, 14):  # The launchers also run where tcnjax is not installed.
        raise LaunchError(f"the hosts would get this Python, {major}.{minor}: use 3.14 or later")
    extras = {"tfds" for word in args.command if "tfds:" in word}
    requirements = [f"jax[{accelerator}]"]
    for name in ("jax", "flax", "optax", "orbax-checkpoint"):
        with suppress(metadata.PackageNotFoundError):
            requirements.append(f"{name}=={metadata.version(name)}")
    return [f"{major}.{minor}", ",".join(sorted(extras | set(args.extra))), *requirements]


def add_files(
    folder: Path, command: Sequence[str], others: Sequence[Path]
) -> tuple[list[Command], list[str]]:
    """Links in the local files that `command` names. Also returns it as the hosts must run it."""
    sources = {_place(path): path for path in others}
    rewritten = []
    for previous, word in zip(["", *command], command, strict=False):
        flag, equals, value = word.partition("=") if word[:2] == "--" else (previous, "", word)
        is_code = value.endswith(".toml") or (flag == "--import" and value.endswith(".py"))
        if value and (is_code or flag == "--data") and flag != "--out":
            path = Path(value)
            if path.exists():
                sources[_place(path)] = path.absolute()
                word = f"{flag}={_place(path)}" if equals else str(_place(path))
            elif value.startswith("gs://"):
                raise LaunchError(f"{value} is in a bucket: give a local copy, which is shipped")
            elif not path.is_absolute() and not value.startswith("tfds:"):
                raise LaunchError(f"{value} does not exist; a path on the hosts must be absolute")
        rewritten.append(word)
    links = []
    for place, source in sources.items():
        # A link inside a linked folder would be written among the user's own files.
        if not any(parent in sources for parent in place.parents):
            link = folder / "files" / place
            links += [["mkdir", "-p", str(link.parent)], ["ln", "-s", str(source), str(link)]]
    return links, rewritten


def _place(path: Path) -> Path:
    """Paths below the working folder stay as they are, so that a config can name them."""
    # Not `resolve`: a link keeps the name that the user knows it by.
    whole, here = Path(os.path.normpath(path.absolute())), Path.cwd()
    return whole.relative_to(here) if here in whole.parents else Path("outside", *whole.parts[1:])
