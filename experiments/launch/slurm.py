"""Submits a tcnjax command to Slurm, one task a GPU. The job requeues itself when cut short."""

import argparse
import sys
import textwrap
from pathlib import Path

from experiments.launch import bundle, request, shell


def launch(args: argparse.Namespace) -> int:
    folder = args.folder.absolute() / args.id
    log = folder / "job.log"
    submit = [
        "sbatch",
        f"--job-name={args.id}",
        f"--nodes={args.nodes}",
        # JAX gives each task the GPU whose number is the task's own on that node. So a task has
        # to see all of them, which --gpus-per-task would prevent.
        f"--ntasks-per-node={args.gpus_per_node}",
        f"--gpus-per-node={args.gpus_per_node}",
        f"--time={args.time}",
        f"--signal=TERM@{args.warning}",
        "--requeue",
        "--open-mode=append",
        f"--output={str(log).replace('%', '%%')}",
        *args.sbatch_flag,
        str(folder / "job.sh"),
        str(folder),
        str(args.retries),
        ",".join(map(str, request.RETRY_STATUSES)),
        *args.command,
    ]
    # Here and not in the job: compute nodes often cannot reach a package index.
    install = bundle.install_arguments(args, f"cuda{args.cuda}")
    commands = [
        *bundle.build(folder, args.package, "job.sh"),
        ["bash", str(folder / "install.sh"), *install],
        submit,
    ]
    if args.dry_run:
        shell.show(commands)
        print("# job.sh holds:")
        print(textwrap.indent((bundle.SCRIPTS / "job.sh").read_text(), "#   "), end="")
    else:
        shell.run_all(commands)
        shell.say(f"launch: the job will write to {log}")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = request.new_parser("slurm", __doc__)
    add, count = parser.add_argument, request.at_least(1)
    add("--nodes", type=count, default=1, metavar="N")
    add("--gpus-per-node", type=count, default=1, metavar="N")
    add("--time", required=True, help="the limit for each attempt, such as 4:00:00")
    add(
        "--warning",
        type=count,
        default=180,
        metavar="SECONDS",
        help="how long before the limit to save and stop (default: 180)",
    )
    add("--cuda", choices=("12", "13"), default="12", help="which build of JAX (default: 12)")
    add(
        "--folder",
        type=Path,
        default=Path("runs/launches"),
        help="shared storage for the environment and the log (default: runs/launches)",
    )
    add(
        "--sbatch-flag",
        action="append",
        default=[],
        metavar="FLAG",
        help="such as --sbatch-flag=--partition=gpu; repeatable",
    )
    return parser


if __name__ == "__main__":
    sys.exit(request.main(_parser(), launch))
