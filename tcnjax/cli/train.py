"""Train and test a model. The same command again resumes.

Any config field is a flag too, such as --batch-size 64, --body.kernel-size 5 or
--optimizer.learning-rate 1e-3. --print-config lists them all.
"""

import argparse

from tcnjax.cli.options import add_config_arguments, add_start_arguments, config_changes


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="PRESET|FILE.toml", help="see tcnjax presets")
    add_config_arguments(parser)
    add_start_arguments(parser)
    parser.add_argument("--print-config", action="store_true", help="show every field and stop")


def run(args: argparse.Namespace) -> None:
    import tcnjax
    from tcnjax.reports.text import summary

    config = tcnjax.Config.load(args.config, config_changes(args))
    if args.print_config:
        print(config.to_toml(), end="")
        return
    trained = tcnjax.train(config, start=args.start or "auto", progress=not args.quiet)
    if tcnjax.hosts.is_primary():
        print(summary(trained.result or {}))
        print(f"The run, with its training curve, is in {trained.folder.path}")
