"""One TPU slice, as gcloud sees it."""

import json
import re
import shlex
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments.launch import shell
from experiments.launch.shell import Command, LaunchError

_LABEL = "launched-by"
_NO_ROOM = re.compile("no more capacity|insufficient capacity|internal error", re.IGNORECASE)


@dataclass(frozen=True)
class Slice:
    name: str
    launch_id: str
    where: list[str]
    create_flags: list[str]
    route_flags: list[str]
    pause: float

    def command(self, verb: str, *words: str) -> Command:
        return ["gcloud", "compute", "tpus", "tpu-vm", verb, *words, *self.where, "--quiet"]

    def list_command(self) -> Command:
        # `describe` fails alike for a TPU that is gone and for a network that is down.
        return self.command("list", "--format=json")

    def create_command(self) -> Command:
        label = f"--labels={_LABEL}={self.launch_id}"
        return self.command("create", self.name, *self.create_flags, label)

    def delete_command(self) -> Command:
        return self.command("delete", self.name)

    def upload_command(self, folder: Path) -> Command:
        flags = ["--recurse", "--worker=all", *self.route_flags]
        return self.command("scp", str(folder), f"{self.name}:", *flags)

    def host_command(self, *words: str) -> Command:
        """Calls host.sh on every host."""
        remote = shlex.join(["bash", f"{self.launch_id}/host.sh", *words])
        limits = ["--ssh-flag=-oConnectTimeout=20", "--ssh-flag=-oServerAliveInterval=30"]
        flags = ["--worker=all", *self.route_flags, *limits]
        return self.command("ssh", self.name, *flags, f"--command={remote}")

    def find(self, tries: int = 60) -> dict[str, Any]:
        """The API's record, empty if there is no such TPU. Waits out a lost network."""
        for remaining in reversed(range(tries)):
            listing = shell.run(self.list_command(), capture=True)
            if listing.returncode == 0:
                named = (t for t in json.loads(listing.stdout) if Path(t["name"]).name == self.name)
                return next(named, {})
            shell.say(listing.stderr.strip())
            time.sleep(self.pause if remaining else 0)
        raise LaunchError("gcloud cannot list the zone's TPUs")

    def hosts(self) -> int:
        """How many hosts the slice has; 0 unless it is ready."""
        record = self.find()
        return len(record["networkEndpoints"]) if record.get("state") == "READY" else 0

    def create(self) -> bool:
        """False if the zone has no room just now."""
        shell.say(f"+ {shlex.join(self.create_command())}")
        created = shell.run(self.create_command(), capture=True)
        shell.say(created.stderr.strip())
        if created.returncode and not _NO_ROOM.search(created.stderr):
            raise LaunchError(f"gcloud cannot create {self.name}")
        return created.returncode == 0

    def delete_if_ours(self) -> None:
        """The label decides, as a create that failed or was interrupted may still make a TPU."""
        for tries in range(15):
            if self.find().get("labels", {}).get(_LABEL) != self.launch_id:
                return
            time.sleep(self.pause if tries else 0)
            shell.say(f"+ {shlex.join(self.delete_command())}")
            deleted = shell.run(self.delete_command(), capture=True)
            if deleted.returncode == 0:
                return
            shell.say(deleted.stderr.strip())
        raise LaunchError(f"gcloud cannot delete {self.name}")
