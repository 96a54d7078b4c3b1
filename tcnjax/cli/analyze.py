"""Write the gradient report of some runs, a page that works offline.

It shows each run at its start, at its keep_steps and at its newest step. Runs that differ only in
their seed are drawn as one band.
"""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="run folders")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("gradients.html"),
        metavar="FILE.html",
        help="a new file; FILE-files gets the numbers and PDFs (default: %(default)s)",
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")


def run(args: argparse.Namespace) -> None:
    import tcnjax

    tcnjax.analyze(args.runs, args.out, progress=not args.quiet)
    print(f"wrote {args.out}: open it in a browser")
