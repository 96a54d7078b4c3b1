"""Train a grid or list of variants over seeds, and compare them.

The same command again resumes. Any config field is a flag too, and changes every run.
"""

import argparse

from tcnjax.cli.options import add_config_arguments, config_changes


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE.toml", help="a config with a [sweep] table")
    add_config_arguments(parser)
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="how many share the runs")
    parser.add_argument("--job-index", type=int, metavar="I", help="which this is, from 0")
    parser.add_argument("--report-only", action="store_true", help="show the results so far")


def run(args: argparse.Namespace) -> None:
    import tcnjax
    from tcnjax.reports.sweep import table

    if args.jobs != 1 and args.job_index is None:
        raise ValueError("--jobs needs --job-index, to say which of them this is")
    variants = tcnjax.sweep(
        args.file,
        jobs=args.jobs,
        job_index=args.job_index or 0,
        report_only=args.report_only,
        progress=not args.quiet,
        **config_changes(args),
    )
    if tcnjax.hosts.is_primary():
        print(table(variants))
