"""Whole runs, from Python."""

import dataclasses
import json
import math
import shutil

import flax.linen as nn
import jax
import numpy as np
import pytest

import tcnjax
from tcnjax import heads
from tcnjax.data import Source, Windows
from tcnjax.layers import Block
from tcnjax.training import loop
from tcnjax.training.folder import RunFolder
from tests.support import assert_close, normal, snapshot, tiny_config, train


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    overrides = {"keep_steps": (0, 4), "schedule.decay": "none"}
    return train(tiny_config(tmp_path_factory.mktemp("run"), **overrides))


def test_variables_first_read_under_jit_can_be_read_again(tmp_path):
    run = train(tiny_config(tmp_path, steps=1))
    jax.jit(lambda: run.variables)()
    assert not tcnjax.arrays.is_traced(run.variables)


def test_the_folder_holds_the_run(run):
    names = {path.name for path in run.folder.path.iterdir()}
    assert names >= {"config.toml", "metrics.jsonl", "checkpoints", "result.json", "curves.png"}
    assert [row["step"] for row in run.metrics] == [2, 4, 6, 8, 10, 12]
    assert run.result["steps"] == 12
    assert run.result["parameters"] == (2 * 3 + 3 * 6 * 3 + 4 + 3) * 6 + 7
    assert tcnjax.load(run.config.out).config == run.config


def test_the_best_step_is_the_one_tested(tmp_path):
    x = normal(20, 12, 2)
    # The better the model fits the training targets, the worse it validates.
    source = Source.from_arrays((x, np.full(20, 50.0)), (x, np.full(20, -50.0)), (x, np.ones(20)))
    run = train(tiny_config(tmp_path, keep_steps=(8,)), source=source)
    losses = {row["step"]: row["validation"]["loss"] for row in run.metrics if "validation" in row}
    for name, step in (("best", 4), (8, 8), ("last", 12)):
        loaded = tcnjax.load(tmp_path, name, source=source)
        assert loaded.step == step
        assert loaded.evaluate()["validation"]["loss"] == pytest.approx(losses[step])
    best = tcnjax.load(tmp_path)
    assert_close(best.variables, run.variables, tolerance=0)
    errors = best.model.apply(best.variables, x).point() - 1
    assert_close(run.result["test"]["mse"], np.mean(errors**2))
    with pytest.raises(ValueError, match="has no step 5: use best, last or one of"):
        tcnjax.load(tmp_path, 5)


def test_training_validates_on_a_sample_and_the_result_on_all(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_VALIDATION_BATCHES", 1)
    run = train(tiny_config(tmp_path, steps=4))
    (sample,) = run.source.evaluation_batches("validation", 8, most=1)
    errors = run.model.apply(run.variables, sample.inputs).point() - sample.targets
    assert_close(run.metrics[-1]["validation"]["mse"], np.mean(errors**2))
    assert run.result["validation"] == pytest.approx(run.evaluate()["validation"])
    assert run.result["validation"] != pytest.approx(run.metrics[-1]["validation"])


def test_a_moved_run_gives_its_loss_in_trained_coordinates(run, tmp_path):
    start = tcnjax.load(shutil.copytree(run.config.out, tmp_path / "moved"), 0)
    batch = start.batch(0)
    prediction = start.model.apply(start.variables, batch.inputs).point()
    loss, grads = jax.jit(jax.value_and_grad(start.loss))(start.trained_params, batch)
    assert_close(loss, np.mean((prediction - batch.targets) ** 2))
    assert set(grads["body"]["dilated_0"]["conv_1"]["kernel"]) == {"direction", "gain"}


def test_a_finished_run_is_kept_or_extended(run, tmp_path):
    out = shutil.copytree(run.config.out, tmp_path / "copy")
    assert train(run.config, out=out).result == run.result
    longer = train(run.config, out=out, steps=16)
    assert longer.result["steps"] == 16
    assert longer.metrics[:6] == run.metrics
    with pytest.raises(ValueError, match="already at step 16"):
        train(run.config, out=out)


def test_nan_stops_the_run_and_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    config, make = tiny_config(tmp_path, checkpoint_seconds=0), Source.batch

    def batch(source, seed, step, *rows):
        made = make(source, seed, step, *rows)
        return made._replace(inputs=made.inputs * np.nan) if step == 6 else made

    monkeypatch.setattr(Source, "batch", batch)
    with pytest.raises(FloatingPointError, match=r"NaN .*at step 7, .* of step 6 is kept"):
        train(config)
    kept = tcnjax.load(tmp_path, "last")
    assert kept.step == 6
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(kept.variables))
    assert kept.result is None


def test_nothing_else_is_overwritten(run, tmp_path):
    before = snapshot(run.folder.path)
    with pytest.raises(FileExistsError, match=r"different run \(seed is 0 there and 1 here\)"):
        train(run.config, seed=1)
    with (
        RunFolder(run.config.out).claim(run.config, {}),
        pytest.raises(OSError, match="another process"),
    ):
        train(run.config)
    assert snapshot(run.folder.path) == before
    (tmp_path / "thesis.tex").write_text("mine")
    for out in (tmp_path, tmp_path / "thesis.tex"):
        with pytest.raises(FileExistsError, match="--out"):
            train(run.config, out=out)
    assert snapshot(tmp_path) == {tmp_path / "thesis.tex": b"mine"}


def test_own_model_and_arrays(tmp_path):
    x = normal(3300, 8, 1)
    labels = (x[:, 2, 0] > 0).astype(int)
    source = Source.from_arrays((x[300:], labels[300:]), (x[:300], labels[:300]))
    model = tcnjax.Model(tcnjax.TCN.covering(8, 16), heads.Categorical(2), readout="last")
    config = tcnjax.Config(out=str(tmp_path), steps=300, optimizer=tcnjax.training.Adam(0.005))
    run = train(config, model=model, source=source)
    assert run.result["validation"]["accuracy"] > 0.9 > 0.65 > run.result["baseline"]["accuracy"]
    assert tcnjax.load(tmp_path).model == model
    other = Source.from_arrays((x[300:], 1 - labels[300:]), (x[:300], labels[:300]))
    with pytest.raises(FileExistsError, match="other data"):
        train(config, model=model, source=other)
    with pytest.raises(ValueError, match="the head has size 1: the data needs 2"):
        train(config, model=model.clone(head=heads.Categorical(1)), source=source)


class Unregistered(Block):
    @nn.compact
    def __call__(self, x, timeline):
        return nn.tanh(self.convolve(x, timeline, "conv"))


def test_a_model_that_no_config_can_name(tmp_path):
    body = tcnjax.TCN((4, 4, 4), block=Unregistered)
    model = tcnjax.Model(body, heads.SquaredError(1), readout="last")
    run = train(tiny_config(tmp_path), model=model)
    assert_close(tcnjax.load(tmp_path, model=model).evaluate()["test"], run.result["test"])
    with pytest.raises(ValueError, match="pass model="):
        tcnjax.load(tmp_path)
    with pytest.raises(FileExistsError, match="another model"):
        train(tiny_config(tmp_path), model=model.clone(body=body.clone(dilation_base=3)))


def test_random_tokens_cannot_be_learned_and_short_windows_warn(tmp_path):
    """A held-out loss below the log of the vocabulary would mean that the target leaks."""
    noise = np.random.default_rng(0).integers(4, size=(2, 8000), dtype=np.int32)
    splits = {"train": Windows(noise[0], 12, 2), "validation": Windows(noise[1], 12, 2)}
    source = Source(splits, heads.Categorical(4), "next", vocabulary=4, unit="character")
    config = tiny_config(
        tmp_path, steps=150, validate_every=50, **{"optimizer.learning_rate": 0.02}
    )
    with pytest.warns(UserWarning, match="12 steps are shorter than the receptive field of 13"):
        scores = train(config, source=source).result["validation"]
    assert scores["nll"] == pytest.approx(math.log(4), abs=0.01)
    assert scores["bpc"] == pytest.approx(2, abs=0.02)


def test_stored_files_are_strict_json(run):
    for text in [
        (run.folder.path / "result.json").read_text(),
        *(run.folder.path / "metrics.jsonl").read_text().splitlines(),
    ]:
        assert json.loads(text, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"body": tcnjax.TCN((10**6,) * 4)}, r"training [\d,]{18} parameters takes .* GiB"),
        ({"batch_size": 10**10}, "batches of 10,000,000,000 rows take"),
        ({"schedule": tcnjax.training.Schedule("cosin")}, "did you mean cosine"),
    ],
)
def test_a_run_that_could_not_end_well_is_refused_at_once(tmp_path, changes, message):
    config = dataclasses.replace(tiny_config(tmp_path / "run"), **changes)
    with pytest.raises(ValueError, match=message):
        train(config)
    assert not (tmp_path / "run").exists()
