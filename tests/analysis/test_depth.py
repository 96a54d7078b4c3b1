"""The probes of layers and parameters, against gradients and Jacobians taken by hand."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tcnjax
from tcnjax import analysis
from tcnjax.analysis import chunks
from tcnjax.layers import TCNBlock, Timeline
from tests.analysis.support import BATCH, BUMPS, MODEL, OWN, PARAMS, TOKENS, Own, flat, loss
from tests.support import normal, randomized

close = partial(np.testing.assert_allclose, rtol=2e-4)


@pytest.mark.parametrize("scale", [1.0, 1e-30])
def test_activations_and_their_gradients_equal_those_taken_by_hand(scale):
    def own_loss(variables, tokens, bumps=(0, 0, 0)):
        return jnp.mean(Own().apply(variables, tokens, bumps) ** 2)

    found = analysis.activation_norms(
        lambda *a: scale * jax.lax.optimization_barrier(scale * own_loss(*a)), OWN, TOKENS
    )
    expected = jax.jit(jax.grad(own_loss, 2))(OWN, TOKENS, BUMPS)
    gradients = found.gradient.sel(layer=["embed", "conv", "rnn"])
    close(gradients, [scale**2 * float(np.linalg.norm(g)) for g in expected])
    embeddings = OWN["params"]["embed"]["embedding"][TOKENS]
    close(found.activation.sel(layer="embed"), np.sqrt(np.mean(embeddings**2)))


def test_padding_and_rows_of_no_weight_do_not_count():
    found = analysis.activation_norms(loss, PARAMS, BATCH)
    assert list(found.layer) == ["body/dilated_0", "body/dilated_1", "head/projection"]
    plain = {"params": tcnjax.weight_norm.fold(PARAMS)}
    y = jax.jit(lambda: MODEL.apply(plain, BATCH.inputs, mask=BATCH.mask).point())()[..., 0]
    weights = BATCH.weights * BATCH.mask
    close(found.activation[-1], np.sqrt(np.mean(y[weights > 0] ** 2)))
    slopes = 2 * (y - BATCH.targets[..., 0]) * weights / weights.sum()
    close(found.gradient[-1], np.linalg.norm(slopes))


def test_parameter_norms_are_those_of_the_whole_batchs_gradient():
    halve = partial(jax.tree.map, lambda g: -g / 2)
    found = analysis.parameter_norms(loss, PARAMS, BATCH, halve)
    gradient = jax.jit(jax.grad(loss))(PARAMS, BATCH)
    close(np.linalg.norm(found.gradient), np.linalg.norm(flat(gradient)))
    close(np.linalg.norm(found.parameters), np.linalg.norm(flat(PARAMS)))
    close(found["update"], found.gradient / 2)
    conv, expected = (
        found.sel(layer="body/dilated_1/conv_2"),
        gradient["body"]["dilated_1"]["conv_2"],
    )
    close(conv.gradient, np.linalg.norm(flat(expected)))
    for part in ("gain", "direction"):
        close(conv[f"{part}_gradient"], np.linalg.norm(expected["kernel"][part]))
    assert found.gain_gradient.sel(layer="head/projection").isnull()


@pytest.mark.parametrize(("reduce", "chunked"), [(jnp.sum, False), (jnp.mean, False), (None, True)])
def test_only_a_mean_over_the_rows_is_taken_in_chunks(reduce, chunked):
    x = normal(4, 16)

    def own_loss(w, rows):
        squares = (w * rows) ** 2
        return squares.mean() if chunked else reduce(squares, where=rows > 0)

    assert chunks.rows_for_loss(chunks.as_argument(own_loss), 1.0, x) == (1 if chunked else 4)
    slope = jax.grad(own_loss)(1.0, x)
    close(analysis.parameter_norms(own_loss, 1.0, x).gradient, [slope])
    close(analysis.hessian_eigenvalues(own_loss, 1.0, x, 1), [slope])


def test_a_gradient_that_underflows_is_flagged_and_one_that_is_absent_is_not():
    def vanishing(params, x):
        y = params["used"]["w"] * x
        return jax.lax.scan(lambda y, _: (y / 4, None), y, length=200)[0].mean()

    found = analysis.parameter_norms(
        vanishing, {"used": {"w": 1.0}, "idle": {"w": 1.0}}, np.ones(2)
    )
    assert found.gradient.values.tolist() == [0, 0]
    assert found.underflow.to_series().to_dict() == {"idle": False, "used": True}


def test_idle_and_dead_units_are_counted():
    class Gates(nn.Module):
        @nn.compact
        def __call__(self, x):
            h = nn.Dense(4, name="dense")(x)
            return (
                nn.relu(h) + jnp.tanh(h) * nn.sigmoid(h) + nn.softplus(h) * nn.gelu(h) * nn.silu(h)
            )

    x = normal(4, 8, 1)
    dense = {"kernel": np.float32([[1, 1, 3, 1]]), "bias": np.float32([0, -20, 0, 20])}
    found = analysis.saturation(partial(Gates().apply, {"params": {"dense": dense}}), x)
    h = x @ dense["kernel"] + dense["bias"][None, None]
    assert list(found.unit) == ["dense/relu", "dense/tanh", "dense/sigmoid"]
    edge = np.arctanh(0.98)
    close(found.idle, [np.mean(h <= 0), np.mean(abs(h) > edge), np.mean(abs(h) > 2 * edge)])
    close(found.dead, [0.25, 0.5, 0.5])


def test_an_lstms_gates_are_found_within_its_loop():
    body, x = tcnjax.LSTM(3), normal(2, 8, 1)
    variables = randomized(body, x)
    variables["params"]["layer_0"]["input"]["bias"][3:5] = 50
    found = analysis.saturation(partial(body.apply, variables), x)
    assert len(found.unit) == 5
    assert found.dead.sel(unit="layer_0/sigmoid#2") == pytest.approx(2 / 3)


def test_singular_values_are_those_of_each_blocks_dense_jacobian():
    body, x = tcnjax.TCN((3, 4), kernel_size=2, gated=True), normal(2, 8, 2)
    variables = randomized(body, x)
    found = analysis.singular_values(partial(body.apply, variables, last=1), x)
    for level, width in enumerate(body.channels):
        params = {"params": variables["params"][f"dilated_{level}"]}
        block = TCNBlock(width, 2, 2**level, gated=True)

        def run(row, block=block, params=params):
            return block.apply(params, row[None], Timeline())[0].ravel()

        jacobians = jax.jit(jax.vmap(jax.jacobian(run)))(x).reshape(2, 8 * width, -1)
        expected = np.linalg.svd(jacobians, compute_uv=False)[:, :3].mean(axis=0)
        np.testing.assert_allclose(found[level], expected, rtol=2e-3)
        x = jax.vmap(run)(x).reshape(2, 8, width)


def test_self_attentions_jacobian_includes_its_keys_however_it_is_called():
    class Attends(nn.Module):
        repeats: int

        @nn.compact
        def __call__(self, x):
            return nn.MultiHeadAttention(2)(*[x] * self.repeats)

    x = normal(1, 5, 4)
    variables = randomized(Attends(1), x)
    close(*(analysis.singular_values(partial(Attends(n).apply, variables), x) for n in (1, 2)))
