"""Scoring in chunks gives what the plain softmax gives, in far less memory."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

from tcnjax.heads import Categorical, Sampling, categorical
from tcnjax.heads.categorical import Classes, ManyClasses
from tests.support import assert_close, normal, randomized

PARTS = (normal(3, 8, 5), normal(23, 5), normal(23))
TOKENS = np.arange(24, dtype=np.int32).reshape(3, 8) % 23
WIKITEXT = 267_735


@pytest.mark.parametrize("chunk", [1, 5, 22, 23, 100])
def test_scores_are_scipys(chunk):
    features, table, bias = (part.astype(float) for part in PARTS)
    logits = features @ table.T + bias
    tokens = np.where(TOKENS % 3, TOKENS, logits.argmax(-1))
    nll = -np.take_along_axis(scipy.special.log_softmax(logits, -1), tokens[..., None], -1)[..., 0]
    scores = {"loss": nll, "nll": nll, "accuracy": 1.0 * (tokens == logits.argmax(-1))}
    read = jax.jit(lambda p: (p.scores(tokens), p.log_prob(tokens), p.point(), p.logits))
    assert_close(read(ManyClasses(*PARTS, chunk)), (scores, -nll, logits.argmax(-1), logits))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("bfloat16", 2e-2)])
def test_gradients_are_the_plain_ones(dtype, tolerance):
    def gradients(predict):
        def loss(*parts):
            prediction = predict(*(part.astype(dtype) for part in parts))
            return prediction.totals(TOKENS, np.abs(normal(3, 8)))["loss"].sum

        return jax.jit(jax.value_and_grad(loss, (0, 1, 2)))(*PARTS)

    plain = gradients(
        lambda x, table, bias: Classes((x @ table.T).astype(float) + bias[None, None])
    )
    assert_close(gradients(lambda *parts: ManyClasses(*parts, 5)), plain, tolerance)


def test_extreme_logits_equal_bests_and_tokens_out_of_range():
    many = ManyClasses(
        np.ones((4, 1), "f"), np.float32([[-1e4], [1e4], [1e4]]), np.zeros(3, "f"), 2
    )
    log_prob = jax.jit(many.log_prob)(np.array([0, 2, 3, -1]))
    np.testing.assert_allclose(log_prob, [-2e4 - np.log(2), -np.log(2), np.nan, np.nan], rtol=1e-3)
    assert many.point().tolist() == [1] * 4
    with pytest.raises(ValueError, match="token 3 is out of range"):
        many.log_prob(np.array([0, 1, 2, 3]))
    with pytest.raises(ValueError, match="do not fit"):
        many.log_prob(np.array([0]))


@pytest.mark.parametrize("table", [None, normal(23, 4)], ids=["untied", "tied"])
def test_a_large_head_has_the_parameters_and_results_of_a_small_one(table, monkeypatch):
    head, features, noise = Categorical(23), PARTS[0], np.linspace(0, 0.99, 24).reshape(3, 8)
    variables = randomized(head, features, table)

    def outcome():
        def loss(variables):
            prediction = head.apply(variables, features, table)
            samples = prediction.sample(noise, Sampling(top_k=9))
            return prediction.log_prob(TOKENS).sum(), samples

        drawn = jax.jit(lambda key: head.init(key, features, table))(jax.random.key(0))
        return drawn, jax.jit(jax.value_and_grad(loss, has_aux=True))(variables)

    small = outcome()
    assert isinstance(head.apply(variables, features, table), Classes)
    monkeypatch.setattr(categorical, "MANY_CLASSES", 22)
    assert isinstance(head.apply(variables, features, table), ManyClasses)
    assert_close(outcome(), small)


def working_bytes(fn, *arguments):
    return jax.jit(fn).lower(*arguments).compile().memory_analysis().temp_size_in_bytes


@pytest.mark.parametrize("tied", [False, True])
def test_a_gradient_needs_a_fraction_of_the_room_of_the_logits(tied):
    head, shaped = Categorical(WIKITEXT), jax.ShapeDtypeStruct
    features, tokens = shaped((64, 80, 64), "f"), shaped((64, 80), "i")
    table = shaped((WIKITEXT, 64), "f") if tied else None
    variables = jax.eval_shape(head.init, jax.random.key(0), features, table)

    def loss(inputs, tokens):
        return head.apply(*inputs).scores(tokens)["loss"].sum()

    logits = 4 * tokens.size * WIKITEXT
    assert working_bytes(jax.grad(loss), (variables, features, table), tokens) < logits / 10


def test_the_constant_baseline_makes_no_logits_either():
    seen, tokens = np.array([7, 7, 7, WIKITEXT - 1]), np.tile([7, 0, WIKITEXT - 1], (32, 10))
    constant = Categorical(WIKITEXT).constant(seen, np.ones(4))

    def scores(constant, tokens):
        repeated = jax.tree.map(lambda x: jnp.broadcast_to(x[0], (32, 30, WIKITEXT)), constant)
        return repeated.scores(tokens)

    assert working_bytes(scores, constant, tokens) < 10 * 4 * WIKITEXT
    nll = np.tile(-np.log(np.array([3.5, 0.5, 1.5]) / (4 + WIKITEXT / 2)), (32, 10))
    expected = {"loss": nll, "nll": nll, "accuracy": 1.0 * (tokens == 7)}
    assert_close(jax.jit(scores)(constant, tokens), expected)
