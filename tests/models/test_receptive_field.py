import jax
import numpy as np
import pytest
from hypothesis import given

import tcnjax
from tcnjax import TCN, WaveNet
from tests.support import bodies, compiled, normal, randomized


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (TCN((4, 4), kernel_size=2), 7),
        (TCN((4,) * 8, kernel_size=3), 1021),
        (TCN((4,) * 3, kernel_size=1), 1),
        (WaveNet(9, kernel_size=3), 1023),
        (WaveNet(6), 64),
        (WaveNet(10, stacks=3), 3070),
    ],
)
def test_published_fields(body, field):
    assert body.receptive_field == field
    assert body.holes == []


@given(body=bodies())
def test_declared_field_and_holes_equal_the_measured(body):
    """NaN passes an inactive ReLU, so it marks exactly the outputs that a step reaches."""
    field = body.receptive_field
    x = normal(1, field + 3, 2)
    run = compiled(body, randomized(body, x))
    tcnjax.checks.assert_receptive_field(run, x, field)
    x[:, 0] = np.nan
    unreached = np.flatnonzero(~np.isnan(run(x)[0, :field]).any(axis=1))
    assert body.holes == unreached.tolist()


def test_holes_are_reported():
    body = WaveNet(2, dilations=(1, 4))
    assert body.holes == [2, 3]
    with pytest.warns(UserWarning, match="2 lags .* the first being 2"):
        jax.eval_shape(body.init, jax.random.key(0), normal(1, 8, 1))


@pytest.mark.parametrize("history", [1, 5, 6, 784, 1021, 1022])
def test_covering_gives_the_shallowest_model(history):
    levels = len(TCN.covering(history, channels=4).channels)
    assert 1 + 4 * (2**levels - 1) >= history
    assert levels == 1 or 1 + 4 * (2 ** (levels - 1) - 1) < history
    assert WaveNet.covering(history).layers == max(int(np.ceil(np.log2(history))), 1)


def test_covering_refuses_what_it_cannot_reach():
    with pytest.raises(ValueError, match="larger kernel_size"):
        TCN.covering(10, kernel_size=1, dilation_base=1)
