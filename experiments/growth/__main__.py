"""Times every command and public function on a small input, a large one, and ten times that."""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from experiments.growth import commands, functions
from experiments.growth.cases import Case, Record
from experiments.pages import put_in

RESULTS = Path(__file__).with_name("results.json")
PAGE = Path(__file__).parents[2] / "docs" / "growth.md"
KINDS: dict[str, Sequence[Case]] = {"command": commands.CASES, "function": functions.CASES}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.growth", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="such as 'tcnjax train'")
    parser.add_argument("--out", type=Path, default=RESULTS, metavar="FILE.json", help="added to")
    parser.add_argument("--small", action="store_true", help="just the small inputs, as a trial")
    args = parser.parse_args()

    records = json.loads(args.out.read_text()) if args.out.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        for case in (c for cases in KINDS.values() for c in cases if re.search(args.only, c.name)):
            records[case.name] = case.measure(case.sizes[: 1 if args.small else 3], Path(folder))
            print(_line(case, records[case.name]), file=sys.stderr, flush=True)
            lines = (f" {json.dumps(name)}: {json.dumps(each)}" for name, each in records.items())
            args.out.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for kind in KINDS:
        print(text := table(kind, records), end="\n\n")
        if args.out.resolve() == RESULTS.resolve():
            put_in(PAGE, text)


def table(kind: str, records: dict[str, list[Record]]) -> str:
    header = f"| {kind} | small, large | small | large | ten times | peak MB, large and ten times |"
    lines = [_line(case, records[case.name]) for case in KINDS[kind] if case.name in records]
    return "\n".join([header, "| --- | --- |" + " ---: |" * 4, *lines])


def _line(case: Case, records: list[Record]) -> str:
    sizes = " and ".join(f"{size:,}" for size in case.sizes[:2] if case.unit)
    times = [*map(_times, records), "", ""][:3]
    peaks = " / ".join(f"{record['megabytes']:,.0f}" for record in records[-2:])
    return f"| `{case.name}` | {f'{sizes} {case.unit}'.strip()} | {' | '.join(times)} | {peaks} |"


def _times(record: Record) -> str:
    first, *again = (f"{x:.2g}" if x < 10 else f"{x:.0f}" for x in record["seconds"])
    return first + "".join(f" ({each})" for each in again)


if __name__ == "__main__":
    main()
