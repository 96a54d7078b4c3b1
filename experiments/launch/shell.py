"""Runs commands, and prints them as a shell would read them."""

import shlex
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress

Command = list[str]


class LaunchError(Exception):
    """A failure that trying again would not mend."""


def say(message: str) -> None:
    # Clean-up has to go on after the terminal has closed.
    with suppress(OSError):
        print(message, file=sys.stderr, flush=True)


def show(commands: Iterable[Command]) -> None:
    for command in commands:
        print(shlex.join(command))


def run(command: Command, *, capture: bool = False) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=capture, text=True, errors="replace"
        )
    except FileNotFoundError as error:
        raise LaunchError(f"{command[0]} is not on PATH; --dry-run works without it") from error


def run_all(commands: Iterable[Command]) -> None:
    for command in commands:
        say(f"+ {shlex.join(command)}")
        if status := run(command).returncode:
            raise LaunchError(f"status {status} from {shlex.join(command)}")
