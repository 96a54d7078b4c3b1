import flax.linen as nn
import jax
import numpy as np
import pytest

from tcnjax.layers import Dropout, Timeline
from tests.support import assert_close, compiled, normal, randomized, small_body


def masks(kind, rate=0.3, shape=(64, 128, 48), seed=0):
    seeds = np.random.default_rng(seed).integers(2**32, size=(shape[0], 2), dtype=np.uint32)
    timeline = Timeline(row_seeds=seeds, train=True)
    return np.asarray(Dropout(rate, kind).apply({}, np.ones(shape, np.float32), timeline))


def test_element_masks_have_the_rate_and_no_correlation():
    scaled = masks("element")
    np.testing.assert_allclose(np.unique(scaled), [0, 1 / 0.7], rtol=1e-6)
    centred = ((scaled > 0) - 0.7) / np.sqrt(0.21)
    limit = 4.5 / np.sqrt(centred.size)
    assert abs(centred.mean()) < limit
    for axis in range(3):
        for lag in (1, 2, 3, 8, 16):
            assert abs((centred * np.roll(centred, lag, axis)).mean()) < limit
        assert centred.mean(axis).var() * centred.shape[axis] == pytest.approx(1, abs=0.12)


def test_channel_masks_hold_through_time():
    kept = masks("channel", shape=(512, 5, 64)) > 0
    assert (kept == kept[:, :1]).all()
    assert kept.mean() == pytest.approx(0.7, abs=0.012)


def test_layers_draw_different_masks():
    class Two(nn.Module):
        @nn.compact
        def __call__(self, x, timeline):
            return Dropout(0.5)(x, timeline), Dropout(0.5)(x, timeline)

    timeline = Timeline(row_seeds=np.arange(128, dtype=np.uint32).reshape(64, 2), train=True)
    first, second = Two().apply({}, np.ones((64, 1, 64), np.float32), timeline)
    assert np.mean(first == second) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("name", ["tcn", "wavenet"])
@pytest.mark.parametrize("kind", ["channel", "element"])
def test_dropout_acts_in_training_alone_and_follows_the_row(name, kind):
    body, x = small_body(name, dropout=0.4, dropout_kind=kind), normal(4, 20, 3)
    variables = randomized(body, x)
    train = compiled(body, variables, train=True)
    first, second = (train(x, rngs={"dropout": jax.random.key(seed)}) for seed in (0, 1))
    plain = compiled(body, variables)(x)
    assert_close(plain, compiled(body.clone(dropout=0.0), variables, train=True)(x))
    assert not np.allclose(first, plain)
    assert not np.allclose(first, second)

    keys = jax.random.split(jax.random.key(0), 4)
    whole = train(x, row_keys=keys)
    assert_close(train(x[2:], row_keys=keys[2:]), whole[2:])
    assert_close(compiled(body, variables, train=True, last=2)(x, row_keys=keys), whole[:, -2:])


def test_dropout_without_a_key_says_so():
    body, x = small_body("tcn", dropout=0.1), normal(1, 4, 3)
    with pytest.raises(ValueError, match="needs a key"):
        compiled(body, randomized(body, x), train=True)(x)
