"""The launchers, run for real against stand-ins for gcloud, Slurm, pip, uv and tcnjax.

PATH holds only the stand-ins and a few plain tools, so a real gcloud or sbatch is out of reach.
A host is a folder, and the hosts' scripts really run in it.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
TOOLS = "bash cat cp dirname find flock ln mkdir mv rm sed setsid sleep tail touch tr true xargs"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the hosts' scripts need Linux")

AWKWARD = ["--note", 'it\'s  "$(echo x >pwned)" `id`; *\n\\ %j', "", "--", "a=b"]
TRAIN = ["train", "adding", "--out", "gs://bucket/run"]
EXISTING = ["--name", "pod", "--zone", "here", "--poll", "0.01"]
CREATE = [*EXISTING, "--accelerator-type", "v6e-8", "--spot"]
SLURM = ["--time", "1:00:00", "--gpus-per-node", "2"]

PRELUDE = r"""#!/usr/bin/env bash
record() { local name=$1; shift; printf '%s\0' "$@" $'\1' >>"$WORLD/$name.calls"; }
# A fault happens once: `fault NAME` uses up the file of that name.
fault() { rm "$WORLD/$1" 2>/dev/null; }
"""
FAKES = {
    "gcloud": r"""
record gcloud "$@"
for word; do case $word in
    --labels=*) label=${word#--labels=} ;;
    --command=*) remote=${word#--command=} ;;
esac; done
read -r state owner 2>/dev/null <"$WORLD/tpu"
case $4 in
list)
    [[ $state ]] && fault offline && exit 1
    echo '[{"name": "p/nodes/pod-2", "state": "READY"}'
    [[ $state ]] && echo ', {"name": "p/nodes/pod", "networkEndpoints": [{}, {}],' \
        "\"state\": \"$state\", \"labels\": {\"${owner%=*}\": \"${owner#*=}\"}}"
    echo ']' ;;
create)
    fault taken && echo "READY launched-by=another" >"$WORLD/tpu"
    [[ -e $WORLD/tpu ]] && { echo ALREADY_EXISTS >&2; exit 1; }
    fault full && { echo "There is no more capacity in the zone" >&2; exit 1; }
    fault quota && { echo "Quota limit has been exceeded" >&2; exit 1; }
    echo "READY $label" >"$WORLD/tpu"
    mkdir -p "$WORLD"/hosts/{0,1}
    ! fault timeout ;;
delete) [[ ! -e $WORLD/undeletable ]] && rm -r "$WORLD/tpu" "$WORLD/hosts" ;;
scp) for host in 0 1; do cp -rL "$5" "$WORLD/hosts/$host"; done ;;
ssh)
    [[ $state == READY ]] || exit 1
    [[ $remote == *" status "* ]] && fault unreachable && exit 255
    [[ $remote == *" stop" ]] && fault unstoppable && exit 255
    first=0
    for host in 0 1; do
        export HOME=$WORLD/hosts/$host HOST_INDEX=$host
        cd "$HOME"
        [[ -e $WORLD/repeat ]] && bash -c "$remote" >/dev/null
        bash -c "$remote"
        status=$?
        ((first)) || first=$status
        read -r _ script verb attempt _ <<<"$remote"
        log=${script%/*}/attempt-$attempt/log
        while [[ $verb == start && ! -s $log ]] && ((SECONDS < 20)); do sleep 0.002; done
    done
    exit $first ;;
esac
""",
    "sbatch": r"""
record sbatch "$@"
while [[ $1 == --* ]]; do shift; done
export SLURM_JOB_ID=7 SLURM_CPUS_PER_TASK=3
while bash "$@"; echo $? >"$WORLD/job-status"; fault requeued; do
    export SLURM_RESTART_COUNT=$((SLURM_RESTART_COUNT + 1))
done
""",
    "srun": r"""
record srun "cpus=$SRUN_CPUS_PER_TASK" "path=$PYTHONPATH"
while [[ $1 == --* ]]; do shift; done
for task in 0 1; do SLURM_PROCID=$task HOST_INDEX=$task "$@" & tasks+=($!); done
echo "${tasks[@]}" >"$WORLD/tasks"
highest=0
for task in "${tasks[@]}"; do wait $task; status=$?; ((status > highest)) && highest=$status; done
exit $highest
""",
    "scontrol": 'record scontrol "$@"; : >"$WORLD/requeued"',
    "uv": r"""
record uv "$@"
fault conflict && exit 1
mkdir -p venv/bin && cp "$WORLD/bin/trainer" venv/bin/tcnjax
""",
    # Each start takes the next word of its host's script: a status, or something to act out.
    "trainer": r"""
script=$WORLD/script-$HOST_INDEX
read -r act rest <"$script"
echo "$rest" >"$script"
trap 'sleep 0.05; record saved "$HOST_INDEX"; exit 75' TERM
record "trainer-$HOST_INDEX" "$@"
[[ $act == preempt ]] && sed -i s/READY/PREEMPTED/ "$WORLD/tpu"
echo "host $HOST_INDEX does $act"
case $act in
preempt) exit 1 ;;
die) kill -KILL $PPID $$ ;;
wait) while ((SECONDS < 20)); do sleep 0.02; done; exit 1 ;;
*) exit "${act:-0}" ;;
esac
""",
}
FAKE_PIP = """
import os, sys
folder, *projects = sys.argv[sys.argv.index("--wheel-dir") + 1 :]
os.makedirs(folder)
for project in projects:
    name = "tcnjax" if os.path.isdir(project + "/tcnjax") else os.path.basename(project)
    open(f"{folder}/{name}-1-py3-none-any.whl", "w").close()
"""


class World:
    def __init__(self, root):
        self.root, self.cwd = root, root / "my 100% project"
        for folder in (self.cwd, root / "bin", root / "python", root / "tmp"):
            folder.mkdir()
        for tool in TOOLS.split():
            (root / "bin" / tool).symlink_to(shutil.which(tool))
        for name, body in FAKES.items():
            (root / "bin" / name).write_text(PRELUDE + body)
            (root / "bin" / name).chmod(0o755)
        (root / "python" / "pip.py").write_text(FAKE_PIP)
        self.script("", "")

    def script(self, *hosts):
        for index, acts in enumerate(hosts):
            (self.root / f"script-{index}").write_text(acts + "\n")

    def fault(self, *names):
        for name in names:
            (self.root / name).touch()

    def add_tpu(self):
        (self.root / "tpu").write_text("READY launched-by=another\n")
        for host in "01":
            (self.root / "hosts" / host).mkdir(parents=True)

    @property
    def has_tpu(self):
        return (self.root / "tpu").exists()

    def start(self, launcher, options, command=TRAIN):
        return subprocess.Popen(
            [sys.executable, "-m", f"experiments.launch.{launcher}", *options, "--", *command],
            cwd=self.cwd,
            env={
                "PATH": str(self.root / "bin"),
                "PYTHONPATH": f"{self.root / 'python'}:{CHECKOUT}",
                "TMPDIR": str(self.root / "tmp"),
                "WORLD": str(self.root),
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process):
        try:
            self.out, self.err = process.communicate(timeout=60)
        finally:
            process.kill()
        return process.returncode

    def run(self, *args):
        return self.finish(self.start(*args))

    def calls(self, name):
        path = self.root / f"{name}.calls"
        records = path.read_text().split("\0\1\0")[:-1] if path.exists() else []
        return [record.split("\0") for record in records]

    def changes(self):
        return [call[3] for call in self.calls("gcloud") if call[3] in ("create", "delete")]

    def starts(self):
        return [len(self.calls(f"trainer-{host}")) for host in (0, 1)]

    def wait_until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


def without_ids(text):
    return re.sub("tcnjax-[0-9a-f]{8}", "ID", text)


@pytest.mark.parametrize(
    ("launcher", "options", "tool"), [("tpu", CREATE, "gcloud"), ("slurm", SLURM, "sbatch")]
)
def test_a_dry_run_prints_what_a_real_one_runs_and_text_stays_text(world, launcher, options, tool):
    command = [*TRAIN, *AWKWARD]
    assert world.run(launcher, [*options, "--dry-run"], command) == 0
    assert not [*world.root.glob("*.calls"), *world.cwd.iterdir(), *world.root.glob("tmp/*")]
    printed = without_ids(world.out)

    assert world.run(launcher, options, command) == 0
    ran = dict.fromkeys(without_ids(shlex.join([tool, *call])) for call in world.calls(tool))
    assert re.search(".*".join(map(re.escape, ran)), printed, re.DOTALL)
    assert len(re.findall(f"^{tool} ", printed, re.MULTILINE)) == len(ran)
    for host in (0, 1):
        assert world.calls(f"trainer-{host}") == [[*command, "--cluster", "auto"]]
    assert not [*world.root.rglob("pwned"), *world.root.glob("tmp/*")]


@pytest.mark.parametrize(
    ("launcher", "options", "command", "message"),
    [
        ("tpu", CREATE, ["train", "adding", "--out=runs/a"], "deleted with the TPU"),
        ("tpu", [*EXISTING, "--accelerator-type", "v9-8"], TRAIN, "--runtime"),
        ("tpu", [*EXISTING, "--spot"], TRAIN, "need --accelerator-type"),
        ("tpu", CREATE, [*TRAIN, "--data", "typo.txt"], "typo.txt does not exist"),
        ("tpu", CREATE, [*TRAIN, "--data", "gs://bucket/a.txt"], "is in a bucket"),
        ("tpu", EXISTING, TRAIN, "pod is absent"),
        ("slurm", SLURM, ["train", "adding"], "--out"),
        ("slurm", SLURM, [*TRAIN, "--cluster=auto"], "leave out --cluster"),
        ("slurm", SLURM, [*TRAIN, "--fresh"], "would start over"),
    ],
)
def test_a_bad_request_costs_nothing(world, launcher, options, command, message):
    assert world.run(launcher, options, command) in (1, 2)
    assert message in world.err.splitlines()[-1]
    assert not world.changes() + world.calls("uv")


def test_tpu_hosts_get_the_wheels_and_files(world):
    (world.cwd / "mine").mkdir()
    (world.cwd / "my parts").mkdir()
    for name in ("my parts/block.py", "my parts/table.csv", "a b.toml", "../far.txt"):
        (world.cwd / name).write_text(name)
    options = [*CREATE, "--keep", "--package", "mine", "--file", "my parts", "--extra", "dev"]
    command = ["train", "a b.toml", "--import", "my parts/block.py", "--data=../far.txt"]
    assert world.run("tpu", options, [*command, "--out", "gs://bucket/run"]) == 0

    (words,) = world.calls("trainer-1")
    work = world.root / "hosts/1/tcnjax-work"
    assert words[:4] == command[:4]
    assert (work / words[4].removeprefix("--data=")).read_text() == "../far.txt"
    for name in ("a b.toml", "my parts/block.py", "my parts/table.csv"):
        assert (work / name).read_text() == name
    install = world.calls("uv")[-1]
    assert {"jax[tpu]", f"jax=={metadata.version('jax')}"} < set(install)
    assert [word for word in install if "tcnjax" in word or "mine" in word] == [
        "./wheels/mine-1-py3-none-any.whl",
        "./wheels/tcnjax-1-py3-none-any.whl[dev]",
    ]
    assert world.has_tpu
    assert "tpu-vm delete pod" in world.err

    (world.cwd / "my parts/table.csv").unlink()
    (work / "my parts/output").touch()
    assert world.run("tpu", [*EXISTING, "--file", "my parts"]) == 0
    assert sorted(path.name for path in work.glob("my parts/*")) == ["block.py", "output"]


ONCE, TWICE = ["create", "delete"], ["create", "delete"] * 2


@pytest.mark.parametrize(
    ("scripts", "faults", "status", "starts", "changes"),
    [
        pytest.param(("75 0", "preempt 0"), [], 0, 2, TWICE, id="preempted"),
        pytest.param(("75 0", "75 0"), [], 0, 2, ONCE, id="saved"),
        pytest.param(("0 0", "die 0"), [], 0, 2, ONCE, id="killed-without-a-record"),
        pytest.param(("69 69 0", "69 69 0"), [], 69, 2, ONCE, id="retries-run-out"),
        pytest.param(("wait", "1"), [], 1, 1, ONCE, id="bad-input"),
        pytest.param(("75 0", "75 0"), ["unstoppable"], 0, 2, TWICE, id="stop-unconfirmed"),
        pytest.param((), ["repeat", "unreachable", "offline"], 0, 1, ONCE, id="bad-connection"),
        pytest.param((), ["full"], 0, 1, ["create", *ONCE], id="no-capacity"),
        pytest.param((), ["quota"], 1, 0, ["create"], id="no-quota"),
        pytest.param((), ["timeout"], 1, 0, ONCE, id="create-fails-but-creates"),
        pytest.param((), ["conflict"], 1, 0, ONCE, id="install-fails"),
    ],
)
def test_tpu_restarts_only_when_it_helps_and_is_deleted(
    world, scripts, faults, status, starts, changes
):
    world.script(*scripts)
    world.fault(*faults)
    assert world.run("tpu", [*CREATE, "--retries", "1"]) == status, world.err
    assert world.starts() == [starts, starts]
    assert world.changes() == changes
    assert not world.has_tpu


def test_tpu_bad_input_outranks_a_peers_abort_and_its_log_is_shown(world):
    world.script("134", "2")
    # The first poll is lost, so that both have ended by the next.
    world.fault("unreachable")
    assert world.run("tpu", [*CREATE, "--poll", "0.3"]) == 2
    assert "host 1 does 2" in world.out


def test_tpu_stops_a_hung_trainer_before_the_next_starts(world):
    world.script("wait 0", "134 0")
    assert world.run("tpu", CREATE) == 0
    assert world.calls("saved") == [["0"]]
    assert world.starts() == [2, 2]


def test_a_tpu_made_by_another_is_never_deleted(world):
    world.fault("taken")
    assert world.run("tpu", CREATE) == 1
    world.add_tpu()
    assert world.run("tpu", CREATE) == 1
    assert "pod exists" in world.err
    assert world.run("tpu", EXISTING) == 0
    world.script("75", "preempt")
    assert world.run("tpu", EXISTING) == 1
    assert world.changes() == ["create"]


def test_a_busy_tpu_is_left_alone_and_a_signal_saves_then_deletes(world):
    world.script("wait", "wait")
    first = world.start("tpu", [*CREATE, "--poll", "5"])
    try:
        world.wait_until(lambda: world.starts() == [1, 1])
        assert world.run("tpu", EXISTING) == 1
        assert "another launch is running" in world.err
        assert not world.calls("saved")
    finally:
        first.send_signal(signal.SIGTERM)
        status = world.finish(first)
    assert status == 130
    assert sorted(world.calls("saved")) == [["0"], ["1"]]
    assert not world.has_tpu


def test_a_tpu_that_cannot_be_deleted_is_a_failure(world):
    world.fault("undeletable")
    assert world.run("tpu", [*CREATE, "--poll", "0"]) == 1
    assert "may be billed until you run: gcloud compute tpus tpu-vm delete pod" in world.err


def test_slurm_asks_for_a_task_a_gpu_and_a_warning(world):
    command = [*TRAIN, "--data", "tfds:mnist"]
    assert world.run("slurm", [*SLURM, "--sbatch-flag=--partition=a b"], command) == 0
    (flags,) = world.calls("sbatch")
    wanted = {"--ntasks-per-node=2", "--gpus-per-node=2", "--signal=TERM@180", "--requeue"}
    assert wanted | {"--open-mode=append", "--partition=a b"} < set(flags)
    assert any(re.match("--output=.*100%% project", flag) for flag in flags)
    assert world.calls("srun") == [["cpus=3", "path="]]
    assert {"jax[cuda12]", "./wheels/tcnjax-1-py3-none-any.whl[tfds]"} < set(world.calls("uv")[-1])


@pytest.mark.parametrize(
    ("scripts", "status", "requeues"),
    [
        pytest.param(("75 134 0", "75 137 0"), 0, 2, id="preempted"),
        pytest.param(("69 69 69 0", "69 69 69 0"), 69, 2, id="retries-run-out"),
        pytest.param(("134", "1"), 1, 0, id="bad-input-behind-an-abort"),
    ],
)
def test_slurm_requeues_only_when_it_helps(world, scripts, status, requeues):
    world.script(*scripts)
    world.run("slurm", [*SLURM, "--retries", "2"])
    assert int((world.root / "job-status").read_text()) == status
    assert world.calls("scontrol") == [["requeue", "7"]] * requeues
    assert world.starts() == [requeues + 1] * 2


def test_slurms_warning_reaches_the_trainers_and_requeues(world):
    world.script("wait 0", "wait 0")
    job, tasks = world.start("slurm", SLURM), world.root / "tasks"
    world.wait_until(lambda: world.starts() == [1, 1] and tasks.exists() and tasks.read_text())
    for task in tasks.read_text().split():
        os.kill(int(task), signal.SIGTERM)
    world.finish(job)
    assert len(world.calls("saved")) == 2
    assert "status 75, requeueing" in world.err
    assert world.starts() == [2, 2]
