"""Write the receptive-field explorer, a page that works offline."""

import argparse
from pathlib import Path

from tcnjax.new_files import new_file, require_page


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("explorer.html"),
        metavar="FILE.html",
        help="a new file (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> None:
    from tcnjax.reports.explorer import explorer_page

    require_page(args.out)
    with new_file(args.out) as partial:
        partial.write_text(explorer_page(), encoding="utf-8")
    print(f"wrote {args.out}: open it in a browser")
