"""Check hosts, devices, storage and memory before a launch.

Give it the arguments that train would get. It trains nothing.
"""

import argparse
import itertools

from tcnjax.cli.options import add_config_arguments, add_start_arguments, config_changes


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", metavar="PRESET|FILE.toml", help="the run to check")
    add_config_arguments(parser)
    add_start_arguments(parser)
    pod = parser.add_argument_group("a pod that is not there")
    pod.add_argument("--devices", type=int, metavar="N", help="lower the step for so many devices")
    pod.add_argument("--platform", choices=["tpu", "cuda"], help="(default: tpu)")


def run(args: argparse.Namespace) -> int:
    import tcnjax
    from tcnjax.training import preflight
    from tcnjax.training.fit import make_plan

    changes, plan = config_changes(args), None
    if args.devices is not None and not 1 <= args.devices <= 2**16:
        raise ValueError(f"--devices must be from 1 to 65,536, not {args.devices}")
    if args.config is not None:
        plan = make_plan(tcnjax.Config.load(args.config, changes), start=args.start or "auto")
    elif changes.keys() - {"out"} or args.devices or args.platform:
        raise ValueError("name the preset or file to check, as in tcnjax doctor adding")
    out = plan.config.out if plan else args.out
    problems = 0
    for finding in itertools.chain(
        preflight.check_machines(),
        [preflight.check_folder(out, plan)] if out else [],
        preflight.check_step(plan, args.devices, args.platform) if plan else [],
    ):
        problems += finding.problem
        if tcnjax.hosts.is_primary():
            print(f"{finding.topic:10}{'PROBLEM: ' * finding.problem}{finding.text}", flush=True)
    return 1 if problems else 0
