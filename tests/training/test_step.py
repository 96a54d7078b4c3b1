"""One update equals the plain gradient's, however the rows are spread and cut."""

import jax
import numpy as np
import optax
import pytest

import tcnjax
from tcnjax import hardware, heads, weight_norm
from tcnjax.data import Source
from tcnjax.hardware import Layout
from tcnjax.training import SGD, Config, Learner, Schedule, scoring
from tests import reference
from tests.support import assert_close, normal, small_body

X, Y = normal(101, 10, 2), normal(101, 10, 1)
SOURCE = Source.from_arrays((X, Y), (X, Y))


def learner_on(devices, batch_size, dropout=0.0, **config):
    body = small_body("tcn", dropout=dropout, dropout_kind="element")
    config = Config(steps=3, optimizer=SGD(0.1), **config)
    layout = Layout.over_devices(batch_size, config.sharding, jax.devices()[:devices])
    learner = Learner(tcnjax.Model(body, heads.SquaredError(1)), config, layout)
    return learner, learner.init(SOURCE.batch(0, 0, 1))


def three_steps(devices, batch_size=11):
    learner, state = learner_on(devices, batch_size, dropout=0.3)
    losses = []
    for step in range(3):
        batch = SOURCE.batch(0, step, batch_size, learner.layout.rows)
        state, statistics = learner.update(state, batch)
        losses.append(statistics[0, 0])
    assert learner.compiled_updates._cache_size() == 1
    return jax.device_get((state.params, losses))


@pytest.mark.parametrize("normalized", [True, False])
def test_an_update_follows_the_gradient_of_the_mean_loss(normalized):
    learner, state = learner_on(2, 6, weight_norm=normalized)
    before, batch = jax.tree.map(np.array, state.params), SOURCE.batch(0, 0, 6)
    assert isinstance(before["body"]["dilated_0"]["conv_1"]["kernel"], dict) == normalized

    def loss(params):
        prediction = learner.model.apply({"params": weight_norm.fold(params)}, batch.inputs)
        return ((prediction.point() - batch.targets) ** 2).mean()

    value, grads = jax.jit(jax.value_and_grad(loss))(before)
    state, statistics = learner.update(state, batch)
    assert_close(state.params, jax.tree.map(lambda p, g: p - 0.1 * g, before, grads))
    assert_close(tuple(statistics[0]), (value, 0.1, optax.tree.norm(grads)))


def test_devices_and_micro_batches_change_nothing(monkeypatch):
    expected = three_steps(devices=1)
    assert_close(three_steps(devices=8), expected)
    monkeypatch.setattr(hardware.Layout, "micro_batch_rows", lambda *_: 2)
    assert_close(three_steps(devices=1), expected)
    assert_close(three_steps(devices=2), expected)


def test_several_steps_in_a_call_equal_one_at_a_time():
    learner, state = learner_on(2, 11, dropout=0.3)
    batches = [SOURCE.batch(0, step, 11, learner.layout.rows) for step in range(3)]
    state, statistics = learner.update(state, *batches)
    assert_close((state.params, list(statistics[:3, 0])), three_steps(devices=2), tolerance=0)


def test_dropout_masks_vary_by_step_and_by_row():
    learner, state = learner_on(2, 2, dropout=0.5)
    batch = jax.tree.map(lambda array: array[[0, 0]], SOURCE.batch(0, 0, 2))

    def loss(step, row):
        weights = batch.weights * (np.arange(2) == row)[:, None]
        start = jax.tree.map(np.array, state)._replace(step=np.int32(step))
        return float(learner.update(start, batch._replace(weights=weights))[1][0, 0])

    assert len({loss(0, 0), loss(0, 1), loss(1, 0)}) == 3
    assert loss(0, 0) == loss(0, 0)


@pytest.mark.parametrize("devices", [1, 8])
def test_evaluation_counts_every_example_once(devices):
    """101 examples in batches of 16."""
    learner, state = learner_on(devices, 16, dropout=0.5)
    params = weight_norm.fold(jax.device_get(state.params))
    features = reference.body(learner.model.body, params["body"], X)
    expected = np.mean((reference.layer(params["head"]["projection"], features) - Y) ** 2)
    scores = scoring.evaluate(learner, state.params, SOURCE, "validation")
    assert scores["mse"] == pytest.approx(expected, rel=1e-5)


def test_the_constant_baseline_is_fitted_on_training_data():
    source = Source.from_arrays((X, Y + 1), (X, Y))
    name, scores = scoring.baseline(source.head, source, "validation")
    assert (name, scores["mse"]) == ("constant", pytest.approx(np.mean((Y - Y.mean() - 1) ** 2)))


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (Schedule(), [1, 1, 1, 1]),
        (Schedule("linear"), [1, 0.75, 0.5, 0.25]),
        (Schedule("cosine"), [1, 0.85355, 0.5, 0.14645]),
        (Schedule("step", factor=0.1, every=0.5), [1, 1, 0.1, 0.1]),
        (Schedule("linear", warmup=2), [1 / 3, 2 / 3, 1, 0.5]),
    ],
)
def test_schedules(schedule, expected):
    np.testing.assert_allclose(schedule.multiplier(np.arange(4), 4), expected, atol=1e-5)


def test_a_plateau_is_a_loss_worse_than_all_recent_ones():
    schedule = Schedule("plateau", patience=2, hold=3)
    assert schedule.on_plateau([9, 1, 2, 3])
    assert not schedule.on_plateau([9, 3, 1, 2])
    assert not schedule.on_plateau([1, 2, 3])
