import json
import subprocess
import sys

import numpy as np
import pytest

import tcnjax
from tcnjax.cli import main
from tcnjax.cli.options import parse_flags
from tests.support import finish, snapshot, start
from tests.training.test_config import changed_everywhere

WORDS = [a + b + c for a in "bcdfg" for b in "aeiou" for c in "lmnr"]
SMALL = ["--body.channels", "16", "16", "--batch-size=16", "--optimizer.learning-rate", "0.02"]
OWN_PARTS = """
import dataclasses
import flax.linen as nn
import optax
import tcnjax

@tcnjax.register("soft")
class Soft(tcnjax.layers.Block):
    @nn.compact
    def __call__(self, x, timeline):
        return self.add_residual(nn.gelu(self.convolve(x, timeline, "conv")), x)

@tcnjax.register("lion")
@dataclasses.dataclass(frozen=True)
class Lion(tcnjax.training.Optimizer):
    b1: "float" = 0.9

    def rule(self, learning_rate):
        return optax.lion(learning_rate, self.b1)
"""


@pytest.fixture
def call(capsys):
    def call(*words):
        assert main([str(word) for word in words]) == 0
        return capsys.readouterr().out

    return call


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    (folder / "words.txt").write_text("\n".join(WORDS))
    words = ["train", "names", "--data", folder / "words.txt", "--out", folder / "run", *SMALL]
    assert main([*map(str, words), "--steps", "300", "--quiet"]) == 0
    return folder / "run"


def test_a_reader_that_stops_early_is_no_error():
    process = start("presets")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


def test_names_are_generated_one_a_line(names, call):
    lines = call("generate", names, "--count", 20).splitlines()
    assert len(lines) == 20
    assert sum(line in WORDS for line in lines) >= 18
    assert call("generate", names, "--count", 20).splitlines() == lines
    assert call("generate", names, "--count", 20, "--seed", 1).splitlines() != lines
    assert all(
        line.startswith("ba")
        for line in call("generate", names, "--prompt", "ba", "--count", 3).split()
    )


def test_any_run_predicts_from_its_own_files_or_from_arrays(names, call, tmp_path):
    (tmp_path / "new.txt").write_text("bal\n")
    run = tcnjax.load(names)
    vocabulary = tcnjax.data.Vocabulary(run.codec["vocabulary"])
    np.savez(tmp_path / "new.npz", x=(tokens := vocabulary.encode("bal\n")[None]))
    expected = np.asarray(run.model.apply(run.variables, tokens).point())
    for kind in ("txt", "npz"):
        call(
            "predict", names, "--data", tmp_path / f"new.{kind}", "--out", tmp_path / f"{kind}.npz"
        )
    assert "".join(np.load(tmp_path / "txt.npz")["prediction"]) == vocabulary.decode(expected[0])
    assert np.load(tmp_path / "npz.npz")["prediction"].tolist() == expected.tolist()


def test_evaluate_prints_json(names, call, tmp_path):
    result = json.loads((names / "result.json").read_text())
    assert json.loads(call("evaluate", names))["test"] == pytest.approx(result["test"])
    (tmp_path / "new.txt").write_text("bal\n")
    run = tcnjax.load(names)
    tokens = tcnjax.data.Vocabulary(run.codec["vocabulary"]).encode("bal\n")[None]
    nll = -run.model.apply(run.variables, tokens).log_prob(tokens).mean()
    scores = json.loads(call("evaluate", names, "--data", tmp_path / "new.txt"))
    assert scores["test"]["nll"] == pytest.approx(float(nll), rel=1e-4)


def test_text_is_learned_and_continued(call, tmp_path):
    (tmp_path / "book.txt").write_text("añ €b\n" * 200, encoding="utf-8")
    small = ["--body.kind", "tcn", *SMALL, "--data.length", 16, "--data.context", 0, "--steps", 150]
    summary = call(
        "train", "text", "--data", tmp_path / "book.txt", "--out", tmp_path / "run", *small
    )
    assert "constant baseline" in summary
    greedy = ["generate", tmp_path / "run", "--prompt", "añ", "--length", 598, "--temperature", 0]
    assert call(*greedy) == "añ €b\n" * 100 + "\n"
    call(*greedy, "--out", tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text("utf-8") == "añ €b\n" * 100 + "\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train addign", "did you mean adding?"),
        ("train adding --body.kernal-size 3", "did you mean body.kernel_size?"),
        ("train adding --steps many", "steps cannot be 'many'"),
        ("train adding --data empty.txt", "reads no file"),
        ("train adding stray", "unexpected argument 'stray'"),
        ("train adding --import nowhere", "cannot import nowhere"),
        ("train names --data missing.txt", "missing.txt does not exist"),
        ("train names --data empty.txt", "empty.txt is empty"),
        ("train text", "--data FILE"),
        ("train smnist --data .", "has no train-images"),
        ("train adding --out {run}", "holds a different run"),
        ("evaluate nowhere", "is not a run folder"),
        ("evaluate {run} --step 7", "has no step 7"),
        ("generate {run} --prompt B", "'B' is not among"),
        ("generate {run} --temperature -1", "temperature must be"),
        ("generate {run} --count 0", "--count from 1"),
        ("generate {run} --out empty.txt", "empty.txt exists"),
        ("train adding --resume", "has no checkpoint"),
        ("train adding --fine-tune nowhere", "nowhere is not a run folder"),
        ("train adding --fine-tune {run}", "has another vocabulary"),
        ("train adding --out s3://bucket/run", "a local folder or a gs:// path"),
        ("train adding --out a\\b", "no backslash"),
        ("train adding --probes lags lag", "unknown probe lag: did you mean lags?"),
        ("train adding --hosts 2", "need --cluster HOST:PORT"),
        ("train adding --cluster 127.0.0.1", "auto or the HOST:PORT"),
        ("train adding --cluster 127.0.0.1:1 --hosts 2 --host-index 2", "--host-index 0 to N - 1"),
        ("train adding --parameters 3 --data.length 4", "no width gives about 3 parameters"),
        ("train adding --readout every --data.length 4", 'the readout "last" or "mean"'),
        ("train sine --readout every", "would only copy it"),
        ("sweep adding", "has no [sweep] table"),
        ("doctor --devices 4", "name the preset or file"),
        ("presets nothing", "unknown preset"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(
    names, words, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.txt").touch()
    before = snapshot(names)
    assert main([word.format(run=names) for word in words.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert snapshot(names) == before
    assert list(tmp_path.iterdir()) == [tmp_path / "empty.txt"]


def test_flags_in_every_spelling():
    words = ["--a", "1", "--b=x=y", "--c", "1,", "2", "--d", "--no-e", "--f.no-g", "--h", "-1"]
    expected = {
        "a": "1",
        "b": "x=y",
        "c": "1,2",
        "d": "true",
        "e": "false",
        "f.g": "false",
        "h": "-1",
    }
    assert parse_flags(words) == expected


@pytest.mark.slow
def test_own_parts_need_their_import(tmp_path):
    (tmp_path / "mine.py").write_text(OWN_PARTS)
    flags = "--body.block soft --optimizer.kind lion --optimizer.b1 0.8 --data.length 8 --steps 4"
    finish(start("train", "adding", "--import", "mine", *SMALL, *flags.split(), cwd=tmp_path))
    assert "--import MODULE" in finish(start("evaluate", "runs/adding", cwd=tmp_path), 1)[1]
    scored, _ = finish(
        start("evaluate", tmp_path / "runs/adding", "--import", tmp_path / "mine.py")
    )
    result = json.loads((tmp_path / "runs/adding/result.json").read_text())
    assert json.loads(scored)["test"] == pytest.approx(result["test"])


def test_a_file_with_the_name_of_another_module_is_not_silently_skipped(tmp_path):
    (tmp_path / "signal.py").write_text(OWN_PARTS)
    process = start("train", "adding", "--import", tmp_path / "signal.py")
    assert "another module is named signal" in finish(process, 1)[1]


@pytest.mark.slow
def test_every_option_loads_in_a_new_process(tmp_path):
    (tmp_path / "book.txt").write_text("".join(WORDS))
    config = changed_everywhere().with_data_at(tmp_path / "book.txt")
    run = tcnjax.train(config, out=tmp_path / "run", fine_tune=None, progress=False)
    assert json.loads(finish(start("evaluate", tmp_path / "run"))[0])["test"] == pytest.approx(
        run.result["test"]
    )


@pytest.mark.slow
def test_a_second_run_compiles_nothing(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.delenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    programs = []
    for seed in (0, 1):
        words = ["--data.length", 8, "--steps", 4, "--seed", seed, "--out", tmp_path / str(seed)]
        finish(start("train", "adding", *SMALL, *words))
        programs.append(sorted(tmp_path.rglob("jit_*")))
    assert programs[0] == programs[1] != []


def test_help_and_import_stay_light():
    heavy = "{'jax', 'flax', 'matplotlib', 'numpy'}"
    program = "import sys, tcnjax.cli; tcnjax.cli.main(['presets'])"
    program += f"; assert not {heavy} & set(sys.modules)"
    listing = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert "smnist" in listing.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "folder", "steps", "metric", "bound"),
    [("jsb", "polyphonic_music", 458, "nll", 10.5), ("names", "names", 200, "nll", 2.45)],
)
def test_presets_learn_real_data(real_data, call, tmp_path, preset, folder, steps, metric, bound):
    call("train", preset, "--data", real_data / folder, "--out", tmp_path / "run", "--steps", steps)
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    assert result["test"][metric] < bound < result["baseline"][metric]
    if preset == "jsb":
        call(
            "generate", tmp_path / "run", "--length", 16, "--count", 2, "--out", tmp_path / "a.npz"
        )
        rolls = np.load(tmp_path / "a.npz")["samples"]
        assert rolls.shape == (2, 16, 88)
        assert 1 < rolls.sum(axis=2).mean() < 8
