"""Score a run, on its own data or on new data, and print JSON."""

import argparse
import dataclasses
import json

from tcnjax.cli.options import (
    LABELLING,
    READING,
    add_recording_arguments,
    add_run_arguments,
    given,
)

_FLAGS = {name: LABELLING[name] for name in ("label", "ignore")} | READING


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("--data", metavar="PATH", help="other data, in the same format")
    add_recording_arguments(parser, _FLAGS)


def run(args: argparse.Namespace) -> None:
    import tcnjax

    trained = tcnjax.load(args.run, args.step)
    if changes := {f"data.{key}": value for key, value in given(args, _FLAGS).items()}:
        trained = dataclasses.replace(trained, config=trained.config.updated(changes))
    print(json.dumps({"step": trained.step, **trained.evaluate(args.data)}, indent=2))
