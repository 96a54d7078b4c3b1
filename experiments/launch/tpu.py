"""Runs a tcnjax command on every host of a Cloud TPU slice, and again after a preemption."""

import argparse
import re
import shlex
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from experiments.launch import bundle, request, shell
from experiments.launch.gcloud import Slice
from experiments.launch.request import RETRY_STATUSES, UNAVAILABLE
from experiments.launch.shell import Command, LaunchError

RUNTIMES = {
    "v4": "tpu-ubuntu2204-base",
    "v5litepod": "v2-alpha-tpuv5-lite",
    "v5p": "v2-alpha-tpuv5",
    "v6e": "v2-alpha-tpuv6e",
}
_SSH_FAILED = 255
_MOST_SILENT_POLLS = 10
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


class Launch:
    """The trainers run detached and are polled. A command held open over ssh would not do:
    gcloud sends it again when the connection drops, and exits with 1 for its own errors too."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.creates = args.accelerator_type is not None
        self.tpu = _slice(args)
        self.folder = Path(tempfile.gettempdir(), args.id)
        links, self.command = bundle.add_files(self.folder, args.command, args.file)
        self.build = [*bundle.build(self.folder, args.package, "host.sh"), *links]
        self.install = [
            self.tpu.upload_command(self.folder),
            self.tpu.host_command("install", *bundle.install_arguments(args, "tpu")),
        ]
        self.installed = False

    def plan(self) -> list[Command]:
        """What a launch without trouble runs, apart from repeats."""
        on_hosts = self.tpu.host_command
        return [
            self.tpu.list_command(),
            *self.build,
            *([self.tpu.create_command()] if self.creates else []),
            *self.install,
            on_hosts("start", "0", *self.command),
            on_hosts("status", "0"),
            on_hosts("log", "0"),
            on_hosts("stop"),
            *([self.tpu.delete_command()] if self.creates and not self.args.keep else []),
        ]

    def run(self) -> int:
        name, state = self.tpu.name, self.tpu.find(tries=1).get("state")
        if self.creates and state:
            raise LaunchError(f"{name} exists: leave out --accelerator-type to use it as it is")
        if not self.creates and state != "READY":
            raise LaunchError(f"{name} is {state or 'absent'}: --accelerator-type creates a TPU")
        try:
            shell.run_all(self.build)
            status = self._attempt("0")
            for attempt in range(1, self.args.retries + 1):
                if status not in RETRY_STATUSES:
                    break
                shell.say(f"launch: status {status}, restart {attempt} of {self.args.retries}")
                self._clear()
                status = self._attempt(str(attempt))
            shell.say(f"launch: ended with status {status}")
            return status
        finally:
            self._release()

    def _attempt(self, attempt: str) -> int:
        if not self.installed and not self._install():
            return UNAVAILABLE
        # A host that this does not reach shows in the statuses.
        shell.run(self.tpu.host_command("start", attempt, *self.command))
        statuses = self._watch(attempt)
        # Whatever a slice reports while it is being taken away says nothing about the input.
        if not statuses or (any(statuses) and not self.tpu.hosts()):
            return UNAVAILABLE
        shell.run(self.tpu.host_command("log", attempt))
        return max(statuses, key=lambda status: (status not in (0, *RETRY_STATUSES), status))

    def _install(self) -> bool:
        if self.creates and not self.tpu.hosts() and not self.tpu.create():
            self.tpu.delete_if_ours()
            time.sleep(5 * self.args.poll)
            return False
        for command in self.install:
            if status := shell.run(command).returncode:
                if status == _SSH_FAILED or not self.tpu.hosts():
                    return False
                raise LaunchError(f"status {status} from {shlex.join(command)}")
        self.installed = True
        return True

    def _watch(self, attempt: str) -> list[int]:
        """Waits until every host has finished or one has failed. Empty if the slice is lost."""
        silent_polls, shown = 0, set[str]()
        while silent_polls < _MOST_SILENT_POLLS and (hosts := self.tpu.hosts()):
            poll = shell.run(self.tpu.host_command("status", attempt), capture=True)
            answers = re.findall(r"^tcnjax-host (running|\d+) (.*)", poll.stdout, re.MULTILINE)
            statuses = [int(state) for state, _ in answers if state != "running"]
            if len(answers) < hosts:
                silent_polls += 1
                shell.say(f"launch: {len(answers)} of {hosts} hosts answered")
            elif any(statuses) or len(statuses) == hosts:
                return statuses
            else:
                silent_polls, lines = 0, {line for _, line in answers if line}
                for line in sorted(lines - shown):
                    shell.say(line)
                shown = lines
            time.sleep(self.args.poll)
        return []

    def _clear(self) -> None:
        """Makes sure that no trainer is left, since a bucket has no lock to keep out a second."""
        if self.tpu.hosts() and (not self.installed or self._stop()):
            return
        if not self.creates:
            raise LaunchError(f"{self.tpu.name} is out of reach, and is not this launch's to renew")
        # A preempted TPU cannot be started again.
        self.tpu.delete_if_ours()
        self.installed = False

    def _stop(self) -> bool:
        return shell.run(self.tpu.host_command("stop"), capture=True).returncode == 0

    def _release(self) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        shutil.rmtree(self.folder, ignore_errors=True)
        paying = self.creates
        try:
            if self.installed:
                shell.say("launch: letting any trainer save and stop")
                if not self._stop():
                    shell.say("launch: some hosts did not confirm that they stopped")
        finally:
            try:
                if paying and not self.args.keep:
                    self.tpu.delete_if_ours()
                    paying = False
            finally:
                if paying:
                    delete = shlex.join(self.tpu.delete_command())
                    shell.say(f"launch: {self.tpu.name} may be billed until you run: {delete}")


def launch(args: argparse.Namespace) -> int:
    job = Launch(args)
    if args.dry_run:
        shell.show(job.plan())
        return 0
    for number in _STOP_SIGNALS:
        # These clean up as Ctrl-C does, unless nohup has turned them off.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    return job.run()


def _slice(args: argparse.Namespace) -> Slice:
    create_flags = [*(["--spot"] if args.spot else []), *args.create_flag]
    if args.accelerator_type is not None:
        runtime = args.runtime or RUNTIMES.get(args.accelerator_type.partition("-")[0])
        if runtime is None:
            known = ", ".join(f"{generation}-N" for generation in RUNTIMES)
            raise LaunchError(f"{args.accelerator_type} is none of {known}: give its --runtime")
        out = request.value_of("--out", args.command)
        if out and not out.startswith("gs://"):
            raise LaunchError(f"--out {out} would be deleted with the TPU: give a gs:// path")
        create_flags += [f"--accelerator-type={args.accelerator_type}", f"--version={runtime}"]
    elif create_flags or args.runtime:
        raise LaunchError("--spot, --runtime and --create-flag need --accelerator-type")
    where = [f"--zone={args.zone}", *([f"--project={args.project}"] if args.project else [])]
    route_flags = ["--internal-ip"] if args.internal_ip else []
    return Slice(args.name, args.id, where, create_flags, route_flags, args.poll)


def _name(text: str) -> str:
    # gcloud also takes USER@NAME and whole resource paths, which its listing would not match.
    if not re.fullmatch("[a-z][a-z0-9-]*", text):
        raise argparse.ArgumentTypeError(f"{text}: use a letter, then letters, digits and hyphens")
    return text


def _parser() -> argparse.ArgumentParser:
    parser = request.new_parser("tpu", __doc__)
    add = parser.add_argument
    add("--name", required=True, type=_name, help="the TPU's name")
    add("--zone", required=True)
    add("--project", help="default: gcloud's own")
    add("--accelerator-type", metavar="TYPE", help="such as v6e-16; without it, the TPU must exist")
    add("--runtime", help="the TPU software version (default: by generation)")
    add("--spot", action="store_true", help="cheaper, and can be preempted")
    add("--keep", action="store_true", help="do not delete the TPU at the end")
    add("--internal-ip", action="store_true", help="reach the hosts from inside their network")
    add(
        "--create-flag",
        action="append",
        default=[],
        metavar="FLAG",
        help="such as --create-flag=--reserved; repeatable",
    )
    add(
        "--file",
        action="append",
        default=[],
        type=request.existing,
        metavar="PATH",
        help="a file or folder to ship that the command does not name; repeatable",
    )
    add("--poll", type=float, default=60, metavar="SECONDS", help="between checks (default: 60)")
    return parser


if __name__ == "__main__":
    sys.exit(request.main(_parser(), launch))
