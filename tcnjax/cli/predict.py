"""Write a run's predictions for new data. Long recordings are streamed.

The suffix of --out picks the format: .npz, with the array `prediction`; .csv, .xlsx or .parquet.
"""

import argparse
from pathlib import Path

from tcnjax.cli.options import READING, add_recording_arguments, add_run_arguments, given


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument(
        "--data", required=True, metavar="PATH", help="an .npz with x, or files as in training"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a new file")
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")
    add_recording_arguments(parser, READING)


def run(args: argparse.Namespace) -> None:
    import tcnjax
    from tcnjax.prediction import write_predictions

    trained = tcnjax.load(args.run, args.step)
    write_predictions(trained, args.data, args.out, progress=not args.quiet, **given(args, READING))
    print(f"wrote {args.out} from step {trained.step}")
