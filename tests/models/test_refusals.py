"""Calls that would give a wrong result without a word, or exhaust memory."""

from functools import partial

import jax
import numpy as np
import pytest

import tcnjax
from tcnjax import GRU, TCN, Transformer, WaveNet, heads
from tcnjax.layers import Dropout
from tcnjax.models import Conditioner, Waveform
from tests.support import normal, randomized

X, KEY = normal(2, 6, 3), jax.random.key(0)


def traced(model, variables, *args, **options):
    return jax.eval_shape(partial(model.apply, **options), variables, *args)


def traced_init(model, *args, **options):
    return jax.eval_shape(partial(model.init, **options), KEY, *args)


@pytest.mark.parametrize("body", [TCN((4,), remat=True), WaveNet(1), GRU(4), Transformer(4)])
def test_conditioning_is_neither_left_out_nor_added_later(body):
    given = normal(2, 5)
    conditioned = randomized(body, X, conditioning=given)
    assert traced(body, conditioned, X, conditioning=given).shape[:2] == (2, 6)
    with pytest.raises(ValueError, match="made with conditioning"):
        traced(body, conditioned, X)
    with pytest.raises(ValueError, match="made without conditioning"):
        traced(body, randomized(body, X), X, conditioning=given)


@pytest.mark.parametrize(
    ("weights", "message"),
    [(np.ones((2, 1)), r"weights must have shape \(2,\)"), (None, "give both")],
)
def test_weights_that_would_broadcast_are_refused(weights, message):
    model = tcnjax.Model(TCN((4,)), heads.SquaredError(1), readout="last")
    with pytest.raises(ValueError, match=message):
        traced(model, randomized(model, X), tcnjax.Batch(X, normal(2, 1), weights), method="loss")


def test_a_shallower_bodys_state_is_refused():
    _, state = traced(GRU(4), randomized(GRU(4), X), X, method="stream")
    with pytest.raises(ValueError, match="another model"):
        traced(GRU(4, 2), randomized(GRU(4, 2), X), X, state, method="stream")


def test_a_recurrent_stream_outlives_its_counter():
    body = GRU(4)
    stream = jax.jit(partial(body.apply, randomized(body, X), method="stream"))
    young = stream(X, None)[1]
    old = young._replace(age=np.full(2, 2**31 - 8, np.int32))
    np.testing.assert_array_equal(*(stream(X, stream(X, state)[1])[0] for state in (old, young)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Dropout(1.5), "dropout must be"),
        (lambda: Dropout(0.5, "elements"), "'channel' or 'element'"),
        (lambda: Conditioner(ids=-1), "ids must be"),
        (lambda: Conditioner(hop=4, factors=(2, 2)), 'upsampling="learned"'),
        (lambda: Conditioner(ids=3).init(KEY, np.array([[0], [2]]), 6), "drop the last axis"),
        (lambda: Waveform().init(KEY, np.ones((1, 6, 1), np.int16)), "floats from -1 to 1"),
        (lambda: Conditioner(hop=10**9), "hop must be at most 65,536"),
        (lambda: WaveNet(10**9), "layers must be at most 4,096"),
        (lambda: TCN((4,), stacks=10**9), "blocks must be at most 4,096"),
        (lambda: GRU(4, 10**9), "layers must be at most 4,096"),
        (lambda: TCN((4,), kernel_size=10**9).receptive_field, "must be at most 4,096"),
        (
            lambda: TCN((4,) * 13, dilation_base=4, kernel_size=2).holes,
            "past the limit of 16,777,216",
        ),
        (lambda: WaveNet(25, stacks=40).holes, "must be at most 1,073,741,824"),
        (lambda: traced_init(WaveNet(25, 512), X, method="stream"), "or smaller dilations"),
        (lambda: traced_init(Transformer(window=10**9), X, method="stream"), "a shorter window"),
        (lambda: traced_init(Transformer(), normal(1, 10**5, 1)), "one row's attention"),
    ],
)
def test_slips_are_named_at_once(call, message):
    with pytest.raises(ValueError, match=message):
        call()
