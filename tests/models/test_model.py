import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tcnjax
from tcnjax import Autoregressive, Batch, Model, heads
from tests import reference
from tests.support import assert_close, compiled, normal, randomized, small_body

MASK = np.array([[0, 0, 1, 1, 1, 1, 1, 0, 0], [1, 1, 1, 1, 1, 0, 0, 0, 0]], bool)


def unpadded(array):
    return array[MASK].reshape(2, 5, *array.shape[2:])


@pytest.mark.parametrize("readout", ["every", "last", "mean"])
def test_padding_changes_neither_loss_nor_gradients(readout):
    model = Model(small_body("tcn"), heads.SquaredError(2), readout=readout)
    x, targets = normal(2, 9, 3), normal(2, 9, 2) if readout == "every" else normal(2, 2)
    x[~MASK] = np.nan
    short = unpadded(targets) if readout == "every" else targets
    if readout == "every":
        targets[~MASK] = np.nan
    variables = randomized(model, x)

    @jax.jit
    @jax.value_and_grad
    def loss(variables, x, targets, mask):
        batch = Batch(x, targets, jnp.ones(targets.shape[:-1]), mask)
        return jnp.divide(*model.apply(variables, batch, method="score")["loss"])

    padded = loss(variables, x, targets, MASK)
    assert_close(padded, loss(variables, unpadded(x), short, None))
    features = reference.body(model.body, variables["params"]["body"], unpadded(x))
    read = {"every": features, "last": features[:, -1], "mean": features.mean(axis=1)}[readout]
    prediction = reference.layer(variables["params"]["head"]["projection"], read)
    assert_close(padded[0], np.mean((prediction - short) ** 2))


def test_fewer_targets_score_the_last_steps():
    """Warm-up positions can be left out."""
    model = Autoregressive(small_body("wavenet"), heads.Categorical(7))
    tokens = np.random.default_rng(0).integers(7, size=(2, 20))
    variables = randomized(model, tokens)
    batch = Batch(tokens, tokens[:, -6:], np.ones((2, 6), np.float32))
    total = compiled(model, variables, method="score")(batch)["nll"]
    nll = -compiled(model, variables)(tokens).log_prob(tokens)
    assert_close(tuple(total), (nll[:, -6:].sum(), 12.0))


def test_position_t_sees_only_the_tokens_before_it():
    model = Autoregressive(small_body("wavenet"), heads.Categorical(7))
    tokens = np.random.default_rng(0).integers(7, size=(2, 16))
    run = compiled(model, randomized(model, tokens))
    tcnjax.checks.assert_causal(
        lambda t: jnp.pad(run(t).logits[:, 1:], ((0, 0), (0, 1), (0, 0))), tokens
    )
    assert_close(run(tokens).logits[0, 0], run(tokens).logits[1, 0])


def test_the_shift_does_not_cross_padding_or_a_reset():
    model = Autoregressive(small_body("tcn"), heads.Categorical(7))
    tokens = np.random.default_rng(0).integers(7, size=(2, 9))
    variables = randomized(model, tokens)
    run, params = compiled(model, variables), variables["params"]
    padded = run(np.where(MASK, tokens, -1), mask=MASK).logits
    assert_close(unpadded(padded), reference.autoregressive(model, params, unpadded(tokens)))
    reset = np.broadcast_to(np.arange(9) == 4, (2, 9))
    after = run(tokens, reset=reset).logits[:, 4:]
    assert_close(after, reference.autoregressive(model, params, tokens[:, 4:]))


@pytest.mark.parametrize("token", [7, -1])
def test_a_token_out_of_range_is_refused_or_poisons_the_output(token):
    model = Autoregressive(small_body("tcn"), heads.Categorical(7))
    tokens = np.array([[1, token, 2]])
    variables = randomized(model, tokens)
    with pytest.raises(ValueError, match=f"token {token} is out of range: use 0 to 6"):
        model.apply(variables, tokens)
    assert np.isnan(compiled(model, variables)(tokens).logits[0, 2]).all()


def test_tokens_of_the_wrong_rank_or_type_are_refused():
    model = Autoregressive(small_body("tcn"), heads.Categorical(7))
    with pytest.raises(ValueError, match=r"tokens of shape \(batch, time\)"):
        model.init(jax.random.key(0), np.array([1, 2]))
    with pytest.raises(ValueError, match="tokens must be integers"):
        model.init(jax.random.key(0), np.array([[1.0, 2.0]]))
