"""Each check passes on a sound model that is not ours, and fails on a broken one."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tcnjax import checks
from tests.support import compiled, normal, randomized

X = normal(2, 20, 3)


def model(*layers):
    network = nn.Sequential(layers)
    return compiled(network, randomized(network, X))


def test_a_causal_model_passes():
    checks.assert_causal(model(nn.Conv(4, 3, padding="CAUSAL"), nn.LayerNorm()), X)


@pytest.mark.parametrize(
    "leaky",
    [
        model(nn.Conv(4, 3, padding="SAME")),
        model(nn.Conv(4, 3, padding="CAUSAL"), nn.GroupNorm(2)),
        lambda x: x + jax.lax.stop_gradient(jnp.roll(x, -1, axis=1)),
        lambda x: jnp.roll(x, -1, axis=1).argmax(axis=2),
        lambda x: x.at[:, 11].add(1e-3 * x[:, 12]),
        lambda x: {"sound": x, "leaky": x[:, ::-1]},
        lambda x: {"large": 1e9 * x, "leaky": x[:, ::-1]},
    ],
)
def test_a_leaky_model_fails(leaky):
    with pytest.raises(AssertionError, match="not causal"):
        checks.assert_causal(leaky, X)


@pytest.mark.parametrize("tokens", [np.zeros((1, 300), int), np.arange(10, dtype=np.uint8)[None]])
def test_tokens_are_perturbed_too(tokens):
    checks.assert_causal(lambda t: jnp.cumsum(t, axis=1), tokens)
    with pytest.raises(AssertionError, match="not causal"):
        checks.assert_causal(lambda t: jnp.roll(t, -1, axis=1), tokens)


def test_a_model_that_gives_nan_does_not_pass():
    with pytest.raises(AssertionError, match="NaN"):
        checks.assert_causal(lambda x: x * np.nan, X)


def test_streaming_check():
    def running_sum(chunk, state):
        y = np.cumsum(chunk, axis=1) + (0 if state is None else state)
        return y, y[:, -1:]

    def right_only_step_by_step(chunk, state):
        y, _ = running_sum(chunk, state)
        return y, y[:, :1]

    checks.assert_streams(lambda x: np.cumsum(x, axis=1), running_sum, X)
    with pytest.raises(AssertionError, match=r"chunks of \(1, 2, 7\) .* first at step 3"):
        checks.assert_streams(lambda x: np.cumsum(x, axis=1), right_only_step_by_step, X)


@pytest.mark.parametrize("chunkings", [[], [()], [1, 2], [(1, 0)]])
def test_chunkings_that_would_check_nothing_are_refused(chunkings):
    with pytest.raises(ValueError, match="length"):
        checks.assert_streams(abs, lambda x, _: (x, None), X, chunkings=chunkings)


def test_field_check():
    run = model(*(nn.Conv(2, 3, kernel_dilation=d, padding="CAUSAL") for d in (1, 4)), nn.relu)
    checks.assert_receptive_field(run, X, 11)
    for wrong in (10, 12):
        with pytest.raises(AssertionError, match=f"declared {wrong} but measures 11"):
            checks.assert_receptive_field(run, X, wrong)
    with pytest.raises(ValueError, match="pass a longer input"):
        checks.assert_receptive_field(run, X[:, :11], 11)
    tokens = np.arange(20)[None]
    assert checks.measure_receptive_field(lambda t: t + jnp.roll(t, 5, axis=1), tokens) == 6
