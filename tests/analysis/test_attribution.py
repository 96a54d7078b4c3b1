"""Attributions against closed forms, and on a task with one planted lag."""

import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tcnjax
from tcnjax import analysis
from tests.analysis.support import BUMPS, OWN, TOKENS, Own
from tests.support import normal, randomized, train

X = normal(4, 8, 2)
close = partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-6)


def own(tokens, bumps=(0, 0, 0)):
    return Own().apply(OWN, tokens, bumps)[:, -1, 0]


def test_a_cubic_has_its_closed_forms():
    def fn(x):
        return (x**3).sum(axis=(1, 2))

    close(analysis.saliency(fn, X), 3 * X**2)
    close(analysis.integrated_gradients(fn, X, 0.5, tolerance=1e-5), X**3 - 0.5**3, atol=1e-4)


def test_tokens_are_taken_at_their_embeddings():
    gradient = jax.jit(jax.grad(lambda bumps: own(TOKENS, bumps).sum()))(BUMPS)[0]
    close(analysis.saliency(own, TOKENS), np.linalg.norm(gradient, axis=2))
    blank = (-OWN["params"]["embed"]["embedding"][TOKENS], 0, 0)
    for baseline, start in ((None, (TOKENS, blank)), (2, (np.full_like(TOKENS, 2),))):
        found = analysis.integrated_gradients(own, TOKENS, baseline)
        change = jax.jit(own)(TOKENS) - jax.jit(own)(*start)
        assert found.dims == ("row", "time")
        close(found.change, change)
        close(found.sum("time"), change, atol=1e-3 * float(abs(found).max()))


def test_parts_that_do_not_add_up_are_reported():
    with pytest.warns(UserWarning, match="miss the change"):
        analysis.integrated_gradients(lambda x: jnp.floor(x).sum(axis=(1, 2)), X)


@pytest.mark.parametrize("pooled", [False, True])
def test_grad_cam_equals_its_formula(pooled):
    weights = jax.jit(jax.grad(lambda bumps: own(TOKENS, bumps).sum()))(BUMPS)[1]
    _, state = jax.jit(partial(Own().apply, capture_intermediates=True))(OWN, TOKENS)
    weights = weights.mean(axis=1, keepdims=True) if pooled else weights
    expected = np.maximum((weights * state["intermediates"]["conv"]["__call__"][0]).sum(axis=2), 0)
    close(analysis.grad_cam(own, TOKENS, "conv", pooled), expected)


def test_more_than_a_number_a_row_is_refused():
    body = tcnjax.TCN((3,))
    with pytest.raises(ValueError, match=r"a number a row.*\(2, 8, 3\)"):
        analysis.saliency(partial(body.apply, randomized(body, X)), X)


def test_every_probe_of_time_peaks_at_a_planted_lag(tmp_path):
    x = normal(512, 15, 1)
    source = tcnjax.data.Source.from_arrays((x[32:], x[32:, -6]), (x[:32], x[:32, -6]))
    changes = {"body": tcnjax.WaveNet(4, 12, 12), "optimizer.learning_rate": 1e-2}
    run = train(tcnjax.Config.load("adding", changes, steps=200, out=str(tmp_path)), source=source)

    def fn(x):
        return run.model.apply(run.variables, x).point()

    sensitivity = analysis.lag_sensitivity(fn, x[:8])
    assert sensitivity[5] == pytest.approx(1, abs=0.1)
    assert sensitivity.drop_sel(lag=5).max() < 0.1
    for probe in (analysis.saliency, partial(analysis.integrated_gradients, tolerance=1e-2)):
        assert abs(probe(fn, x[:8])).mean(["row", "channel"]).idxmax() == 9
    assert analysis.grad_cam(fn, x[:8], "body/input").mean("row").idxmax() == 9


def test_a_long_path_adds_up_in_bfloat16():
    x = jnp.ones((1, 2, 1), jnp.bfloat16)
    with warnings.catch_warnings(action="ignore"):
        found = analysis.integrated_gradients(lambda x: (x**3).sum(axis=(1, 2)), x, tolerance=0)
    close(found, np.ones((1, 2, 1)), rtol=0.02)
