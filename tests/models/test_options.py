"""The peers' options in combination. test_stack.py and test_receptive_field.py draw them too."""

import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tcnjax
from tests import reference
from tests.support import assert_close, bodies, compiled, normal, randomized, small_body

each_body = pytest.mark.parametrize("name", ["tcn", "wavenet"])


@given(
    body=bodies(), causal=st.booleans(), cuts=st.sets(st.integers(1, 23), min_size=3, max_size=3)
)
def test_a_masked_or_reset_sequence_is_as_if_alone(body, causal, cuts):
    """A model that reads ahead must not read the next sequence either."""
    body, (start, middle, end), x = body.clone(causal=causal), sorted(cuts), normal(2, 24, 3)
    variables, steps = randomized(body, x), np.tile(np.arange(24), (2, 1))
    parts = [
        reference.body(body, variables["params"], p) for p in np.split(x, sorted(cuts), 1)[1:3]
    ]
    flags = {"mask": (start <= steps) & (steps < end), "reset": steps == middle}
    junk = np.where(flags["mask"][..., None], x, np.nan)

    @jax.jit
    def every_way(variables):
        flagged = body.apply(variables, junk, **flags)[:, start:end]
        return flagged, body.apply(variables, junk, last=1, **flags), body.apply(variables, x)

    whole = reference.body(body, variables["params"], x)
    assert_close(every_way(variables), (np.concatenate(parts, 1), parts[1][:, -1:], whole))


@each_body
def test_layer_norm_and_separable_kernels_are_causal_in_training(name):
    body, x = small_body(name, norm="layer", separable=True, dropout=0.2), normal(2, 20, 3)
    run = compiled(body, randomized(body, x), train=True)
    tcnjax.checks.assert_causal(lambda x: run(x, rngs={"dropout": jax.random.key(0)}), x)


@pytest.mark.parametrize("separable", [False, True])
def test_a_centred_model_reads_both_ways_and_has_the_right_gradient(separable):
    options = {"causal": False, "activation": "tanh", "separable": separable}
    body, x = tcnjax.TCN((3, 3), kernel_size=3, **options), normal(1, 21, 3)
    variables, direction = randomized(body, x), normal(1, 21, 3, seed=1).astype(float)
    gradient = jax.jit(jax.grad(lambda x: body.apply(variables, x)[0, 10].sum()))(x)
    assert np.flatnonzero(np.abs(gradient[0]).sum(axis=1)).tolist() == list(range(4, 17))
    assert body.receptive_field == 13
    up, down = (reference.body(body, variables["params"], x + s * direction) for s in (1e-5, -1e-5))
    assert_close((gradient * direction.astype("f")).sum(), (up - down)[0, 10].sum() / 2e-5)


def test_a_centred_model_neither_streams_nor_generates():
    body, x = small_body("tcn", causal=False), normal(1, 5, 2)
    with pytest.raises(ValueError, match="cannot stream"):
        body.apply(randomized(body, x), x, method="stream")
    with pytest.raises(ValueError, match="not causal"):
        tcnjax.Autoregressive(body, tcnjax.heads.Gaussian(2))


@each_body
def test_initializers_and_types_reach_every_layer(name):
    draws = {"kernel_init": nn.initializers.constant(0.5), "bias_init": nn.initializers.ones}
    types = {"dtype": jnp.bfloat16, "param_dtype": jnp.float16}
    body = small_body(name, separable=True, skip=True, **draws, **types)
    x, given = normal(1, 5, 2), normal(1, 3)
    y, variables = jax.jit(body.init_with_output)(jax.random.key(0), x, conditioning=given)
    assert y.dtype == jnp.bfloat16
    for path, leaf in jax.tree.leaves_with_path(variables):
        assert leaf.dtype == jnp.float16
        np.testing.assert_array_equal(leaf, 0.5 if path[-1].key == "kernel" else 1)


@each_body
@pytest.mark.parametrize("precision", ["highest", jax.lax.Precision.HIGHEST])
def test_precision_reaches_every_product_of_the_gradient(name, precision):
    body, x = small_body(name, precision=precision), normal(2, 9, 4)
    loss = jax.jit(lambda variables: body.apply(variables, x, mask=x[..., 0] > -1).sum())
    with jax.default_matmul_precision("default"):
        text = jax.jit(jax.grad(loss)).lower(randomized(body, x)).as_text()
    products = re.findall(r"dot_general.*", text)
    assert len(products) > 10
    assert [line for line in products if "HIGHEST" not in line] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": "swish"}, "one of relu"),
        ({"norm": "batch"}, "would read the future"),
        ({"skip": "sum"}, "needs one width"),
    ],
)
def test_a_wrong_option_is_refused_at_construction(options, message):
    with pytest.raises(ValueError, match=message):
        small_body("tcn", **options)
