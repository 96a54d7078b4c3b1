"""The command line of both launchers: their own options, then `--`, then a tcnjax command."""

import argparse
import secrets
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from experiments.launch.shell import LaunchError, say

UNAVAILABLE = 69
RETRY_STATUSES = (UNAVAILABLE, 75, 134, 137, 143)
"""A peer is missing; saved after a signal; aborted with a peer; killed; terminated."""


def new_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"python -m experiments.launch.{name}",
        usage="%(prog)s [options] -- {train,sweep,doctor} ...",
        description=description,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--dry-run", action="store_true", help="print the commands and run none")
    add("--retries", type=at_least(0), default=20, metavar="N", help="most restarts (default: 20)")
    add(
        "--package",
        action="append",
        default=[],
        type=existing,
        metavar="PATH",
        help="your own project or wheel, to install beside tcnjax; repeatable",
    )
    add("--extra", action="append", default=[], help="a tcnjax extra to install; repeatable")
    return parser


def main(parser: argparse.ArgumentParser, launch: Callable[[argparse.Namespace], int]) -> int:
    """Calls `launch` with the options, the tcnjax `command`, and an `id` for this launch."""
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    args, command = parser.parse_args(words[:split]), words[split + 1 :]
    if not command or command[0] not in ("train", "sweep", "doctor"):
        parser.error("end with -- and a train, sweep or doctor command")
    if value_of("--cluster", command) is not None:
        parser.error("leave out --cluster: the launcher adds it")
    if "--fresh" in command:
        parser.error("--fresh would start over after every preemption: give a new --out instead")
    if command[0] != "doctor" and not value_of("--out", command):
        parser.error("give the command an --out that every host can reach")
    args.command = [*command, "--cluster", "auto"]
    args.id = f"tcnjax-{secrets.token_hex(4)}"
    try:
        return launch(args)
    except KeyboardInterrupt:
        return 130
    except LaunchError as error:
        say(f"launch: error: {error}")
        return 1


def value_of(flag: str, command: Sequence[str]) -> str | None:
    """The last value given as `flag value` or `flag=value`."""
    found = None
    for word, following in zip(command, [*command[1:], ""], strict=True):
        name, equals, value = word.partition("=")
        if name == flag:
            found = value if equals else following
    return found


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).absolute()


def at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"{text} is less than {least}")
        return int(text)

    return count
