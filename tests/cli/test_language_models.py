"""The language-modelling presets, from their files to text."""

import json

import jax
import numpy as np
import pytest

import tcnjax
from tcnjax import weight_norm
from tcnjax.cli import main
from tcnjax.data.corpus import language_source
from tcnjax.training.plan import Plan
from tests import samples

pytestmark = pytest.mark.slow

LINE = "the company said <unk> will sell shares\n"
SMALL = {"body.channels": (16, 12), "encoder.features": 16, "encoder.deviation": None}
SMALL |= {"data.length": 16, "data.context": 4, "body.dropout": 0.0, "optimizer.learning_rate": 1}


@pytest.mark.parametrize(
    ("preset", "tokens", "parameters", "field"),
    [
        ("ptb-word", 10_000, 14_659_600, 61),
        ("ptb-char", 50, 2_222_100, 29),
        ("text8", 27, 4_129_667, 63),
    ],
)
def test_presets_have_the_size_of_the_papers_models(preset, tokens, parameters, field):
    config = tcnjax.Config.load(preset)
    windows = tcnjax.data.Windows(np.zeros(999, np.int32), config.data.length, config.data.context)
    splits = dict.fromkeys(["train", "validation"], windows)
    plan = Plan.of(config, source=language_source(splits, {"vocabulary": "?" * tokens}))
    # PyTorch counts the gains of weight normalization too.
    trained = jax.eval_shape(weight_norm.split, plan.shapes)
    assert sum(leaf.size for leaf in jax.tree.leaves(trained)) == parameters
    assert plan.model.body.receptive_field == field


@pytest.fixture
def call(capsys):
    def call(*words):
        assert main([str(word) for word in words]) == 0
        return capsys.readouterr()

    return call


@pytest.fixture(scope="module", params=["files", "tfds"])
def run(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("words")
    (root / "ptb").mkdir()
    for part, count in (("train", 40), ("valid", 4), ("test", 4)):
        (root / "ptb" / f"ptb.{part}.txt").write_text(LINE * count)
    path = "tfds:tcnjax_ptb/word" if request.param == "tfds" else root / "ptb"
    config = tcnjax.Config.load("ptb-word", SMALL, steps=100, batch_size=2, out=root / "run")
    config = config.with_data_at(path)
    if request.param == "tfds":
        config = config.updated({"data.data_dir": root / "prepared"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TCNJAX_DATA", str(root))
        assert tcnjax.train(config, progress=False).result["test"]["perplexity"] < 1.2
    return root / "run"


def test_a_prompt_is_continued_in_words(run, call):
    greedy = ["generate", run, "--temperature", 0, "--prompt"]
    assert call(*greedy, "the company", "--length", 8 * 40 - 3).out == LINE * 40
    assert call(*greedy, "company said zebras", "--length", 2).out == (
        "company said <unk> will sell\n"
    )


@pytest.mark.parametrize("run", ["files"], indirect=True)
def test_other_text_is_scored_with_the_runs_words(run, call, tmp_path):
    (tmp_path / "new.txt").write_text(LINE.replace("<unk>", "zebras") * 4)
    with pytest.warns(UserWarning, match="4 of 32 test tokens"):
        scores = tcnjax.load(run).evaluate(tmp_path / "new.txt")
    assert scores == {"test": pytest.approx(json.loads(call("evaluate", run).out)["test"])}


@pytest.mark.filterwarnings("default:.*passages end in")
def test_lambada_says_what_it_leaves_out(call, tmp_path):
    samples.write_lambada(tmp_path, np.random.default_rng(0))
    (tmp_path / "lambada_test_plain_text.txt").write_text("it will sell\nit said zebras\n")
    flags = [f"--{key}={value}" for key, value in SMALL.items()]
    options = ["--data", tmp_path, "--out", tmp_path / "run", "--steps=2", "--batch-size=2"]
    assert "1 of 2 test passages" in call("train", "lambada", *options, *flags).err
    passages = ['"It will," said the company', "The company's zebras", "Sell shares"]
    (tmp_path / "new.jsonl").write_text("\n".join(json.dumps({"text": p}) for p in passages))
    printed = call("evaluate", tmp_path / "run", "--data", tmp_path / "new.jsonl")
    assert "1 of 3 test passages" in printed.err
    assert json.loads(printed.out).keys() == {"step", "test"}
