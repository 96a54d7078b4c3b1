"""The `tcnjax` command. JAX is imported only once a command runs, so `--help` answers at once."""

import argparse
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from tcnjax.cli import (
    analyze,
    backtest,
    doctor,
    evaluate,
    explore,
    export,
    forecast,
    generate,
    predict,
    presets,
    process,
    sweep,
    train,
)
from tcnjax.cli.options import INTERRUPTED, UNAVAILABLE
from tcnjax.errors import Interrupted

_COMMANDS = {
    "train": train,
    "presets": presets,
    "evaluate": evaluate,
    "predict": predict,
    "generate": generate,
    "forecast": forecast,
    "backtest": backtest,
    "analyze": analyze,
    "explore": explore,
    "export": export,
    "sweep": sweep,
    "doctor": doctor,
}
_WITHOUT_JAX = {"presets", "explore"}
_USERS_ERRORS = (ValueError, OSError, FloatingPointError)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tcnjax: error: {message}; see {self.prog} --help\n")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    args, fields = parser.parse_known_args(argv)
    args.fields = fields
    if fields and not args.takes_fields:
        parser.error(f"unrecognized arguments: {' '.join(fields)}")
    return args


def main(argv: Sequence[str] | None = None) -> int:
    args = parse(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            if args.command not in _WITHOUT_JAX:
                process.prepare(args)
            status = _COMMANDS[args.command].run(args) or 0
            sys.stdout.flush()
            return status
    except BrokenPipeError:  # A reader such as `head` has had enough.
        sys.stdout = None  # Or Python would try again on leaving.
        return process.leave_cluster(141)
    except KeyboardInterrupt:
        return process.leave_cluster(130)
    except Interrupted as stop:
        print(f"tcnjax: {stop}", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        message, status = " ".join(str(error).split()), 1
        if process.lost_a_host(error):
            message, status = f"lost a host ({message[:200]}): repeat the command", UNAVAILABLE
        from_bucket = type(error).__module__.startswith(("gcsfs", "google"))
        expected = status != 1 or from_bucket or isinstance(error, _USERS_ERRORS)
        if args.traceback or not expected:
            traceback.print_exc()
        else:
            print(
                f"tcnjax: error: {'the bucket answered: ' * from_bucket}{message}", file=sys.stderr
            )
        return process.leave_cluster(status)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="tcnjax", description="Temporal convolutional networks and WaveNet.")
    parser.set_defaults(takes_fields=False, cluster=None, hosts=None, host_index=None)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        summary = module.__doc__ or ""
        command = commands.add_parser(
            name, help=summary.splitlines()[0], description=summary, allow_abbrev=False
        )
        module.configure(command)
        command.add_argument(
            "--import",
            dest="imports",
            action="append",
            default=[],
            metavar="MODULE",
            help="a module or .py file that registers your own parts",
        )
        command.add_argument("--traceback", action="store_true", help="show errors in full")
    return parser


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"tcnjax: warning: {message}", file=sys.stderr)
