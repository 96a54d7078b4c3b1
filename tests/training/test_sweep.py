import json
import statistics
import time

import pytest

import tcnjax
from tcnjax.cli import main
from tcnjax.training.sweep import Sweep
from tests.cli.test_commands import OWN_PARTS
from tests.support import finish, snapshot, start

BASE = """
preset = "adding"
steps = 6
validate_every = 3
batch_size = 8
data = { length = 8, train_size = 50, validation_size = 8, test_size = 8 }
body = { channels = [6, 6, 6], kernel_size = 3 }
"""


def sweep_file(folder, text):
    (folder / "study.toml").write_text(BASE + text)
    return folder / "study.toml"


def test_a_sweep_swaps_bodies_at_the_same_size(tmp_path):
    file = sweep_file(tmp_path, '[sweep.grid]\nbody = ["gru", "lstm"]')
    configs = [member.config for member in Sweep.load(file).members]
    assert [type(config.body) for config in configs] == [tcnjax.GRU, tcnjax.LSTM]
    assert [config.size_of.channels for config in configs] == [(6, 6, 6)] * 2
    with pytest.raises(ValueError, match=r"varies body\.kind"):
        Sweep.load(file, {"body": "rnn"})


@pytest.mark.slow
def test_an_outside_block_is_swept_at_matched_size_killed_resumed_and_loaded(tmp_path):
    (tmp_path / "mine.py").write_text(OWN_PARTS)
    variants = '[[sweep.list]]\nname = "usual"\n[[sweep.list]]\nbody.block = "soft"'
    sweep_file(tmp_path, f"parameters = 6000\n[sweep]\nseeds = [0, 1, 2]\n{variants}")
    words, out = ["sweep", "study.toml", "--import", "mine"], tmp_path / "runs" / "study"
    first = start(*words, cwd=tmp_path, devices=1)
    while first.poll() is None and not (out / "body.block=soft/seed-1/config.toml").exists():
        time.sleep(0.01)
    first.kill()
    finish(first, status=-9)

    partial = finish(start(*words, "--report-only", cwd=tmp_path))[0]
    result = json.loads((out / "body.block=soft/seed-0/result.json").read_text())
    row = partial.splitlines()[2].split()
    assert " ".join(row[1:6]) == "1 of 3, 2 unfinished"
    assert row[7:] == [f"{result[split]['loss']:.4g}" for split in ("validation", "test")]

    finished = snapshot(out / "usual")
    table = finish(start(*words, cwd=tmp_path, devices=1))[0]
    assert snapshot(out / "usual") == finished
    assert table == (out / "results.txt").read_text()
    assert (out / "results.png").read_bytes().startswith(b"\x89PNG")
    for name, line in zip(("usual", "body.block=soft"), table.splitlines()[1:], strict=True):
        results = [json.loads(f.read_text()) for f in (out / name).glob("*/result.json")]
        losses = [result["test"]["loss"] for result in results]
        assert len(set(losses)) == 3
        assert line.endswith(f"{statistics.mean(losses):.4g} ± {statistics.stdev(losses):.2g}")
        assert results[0]["parameters"] == pytest.approx(6000, rel=0.05)
    run = out / "body.block=soft/seed-1"
    scores = json.loads(finish(start("evaluate", run, "--import", "mine", cwd=tmp_path))[0])
    assert scores["test"] == pytest.approx(json.loads((run / "result.json").read_text())["test"])


def test_jobs_share_a_sweep_and_a_diverged_run_is_marked(tmp_path):
    grid = '[sweep.grid]\noptimizer.learning_rate = [0.01, 1e30]\n"optimizer.kind" = ["sgd"]'
    file, options = sweep_file(tmp_path, grid), {"out": tmp_path / "out", "progress": False}

    def seeds(**more):
        return [variant.seeds for variant in tcnjax.sweep(file, **options, **more)]

    assert seeds(jobs=2, job_index=0) == ["1 of 1", "0 of 1, 1 unfinished"]
    with pytest.warns(UserWarning, match="became NaN"):
        assert seeds(jobs=2, job_index=1) == ["1 of 1", "0 of 1, 1 diverged"]
    # The results of other settings are never passed off as those of the new ones.
    assert seeds(report_only=True, batch_size=4) == ["0 of 1, 1 unfinished"] * 2
    with pytest.raises(FileExistsError, match="steps is 6 there and 9 here"):
        seeds(steps=9)
    with pytest.raises(FileExistsError, match="holds files but no sweep"):
        tcnjax.sweep(file, out=tmp_path, report_only=True)


def test_a_list_is_crossed_with_a_grid_and_stays_in_its_folder(tmp_path):
    text = """
    [sweep]
    seeds = [3, 4]
    grid = { body.channels = [[4], [4, 4]] }
    list = [{ name = "../up" }, { preset = "copy-1000", batch-size = 2 }]
    """
    members = Sweep.load(sweep_file(tmp_path, text), {"out": tmp_path / "out", "steps": 9}).members
    configs = [member.config for member in members]
    assert [(c.batch_size, c.body.channels, c.seed) for c in configs] == [
        (batch, channels, seed)
        for batch in (8, 2)
        for channels in ((4,), (4, 4))
        for seed in (3, 4)
    ]
    assert {c.steps for c in configs} == {9}
    assert type(configs[-1].data).__name__ == "Copy"
    assert len({config.out for config in configs}) == 8
    assert {str(member.folder.path.parents[1]) for member in members} == {str(tmp_path / "out")}


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("[sweep]\nseed = [1]", "", "did you mean sweep.seeds?"),
        ("[sweep]\nseeds = 3", "", "must be a list"),
        ("[sweep]\nseeds = [1, 1]", "", "seed 1 twice"),
        ("[sweep]\nseeds = [1]", "--seed 2", "varies seed"),
        ("[sweep]\nseeds = [1]", "--jobs 2", "needs --job-index"),
        ("[sweep]\nseeds = [1]", "--jobs 2 --job-index 2", "must be from 0"),
        ("[sweep.grid]\nbody.dropout = [0.1]", "--body.kind wavenet", "varies body.dropout"),
        ("[sweep.grid]\nepochs = [1, 2]", "--steps 5", "varies epochs"),
        ("[sweep]\nlist = [1]", "", "[[sweep.list]]"),
        ("[sweep.grid]\nbody.kernal_size = [2]", "", "did you mean body.kernel_size?"),
        ("[sweep.grid]\nbatch_size = [4, 0]", "", "batch_size must be"),
        ("[sweep.grid]\nsteps = [4]\n[[sweep.list]]\nsteps = 5", "", "both its list and its grid"),
        (f"[sweep.grid]\nseed = {[*range(200)]}\nsteps = {[*range(200)]}", "", "40,000 runs"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_run(tmp_path, capsys, text, flags, message):
    file = sweep_file(tmp_path, text)
    assert main(["sweep", str(file), "--out", str(tmp_path / "out"), *flags.split()]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
