"""Write a run's weights, or a function that runs without tcnjax.

The suffix of --out picks the format: .safetensors, .stablehlo or .onnx.
"""

import argparse
from pathlib import Path

from tcnjax.cli.options import add_run_arguments


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a new file")
    parser.add_argument(
        "--chunk",
        type=int,
        metavar="N",
        help="write the streaming step, for N steps at a time (default: the whole-sequence call)",
    )


def run(args: argparse.Namespace) -> None:
    import tcnjax

    trained = tcnjax.load(args.run, args.step)
    tcnjax.interop.export(trained, args.out, chunk=args.chunk)
    print(f"wrote {args.out} from step {trained.step}")
