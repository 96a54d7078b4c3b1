import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import scipy.stats

from tcnjax.heads import Bernoulli, Categorical, LogisticMixture, Sampling, SquaredError
from tcnjax.heads.bernoulli import Bits
from tcnjax.heads.categorical import Classes
from tcnjax.heads.regression import Mean
from tests.support import assert_close, normal

PROBABILITIES = np.array([0.05, 0.4, 0.0, 0.25, 0.2, 0.1])
EVEN_NOISE = (np.arange(2000, dtype=np.float32) + 0.5) / 2000


def frequencies(sampling, dtype=jnp.float32):
    with np.errstate(divide="ignore"):
        logits = jnp.asarray(np.tile(np.log(PROBABILITIES), (len(EVEN_NOISE), 1)), dtype)
    return np.bincount(Classes(logits).sample(EVEN_NOISE, sampling), minlength=6) / len(EVEN_NOISE)


def test_scores_match_scipy():
    outputs, rng = 3 * normal(4, 5, 6), np.random.default_rng(0)
    tokens, bits = rng.integers(6, size=(4, 5)), rng.integers(2, size=(4, 5, 6))
    log_p = scipy.special.log_softmax(np.float64(outputs), axis=-1)
    nll = -np.take_along_axis(log_p, tokens[..., None], axis=-1)[..., 0]
    accuracy = np.float32(outputs.argmax(-1) == tokens)
    assert_close(Classes(outputs).scores(tokens), {"loss": nll, "nll": nll, "accuracy": accuracy})
    p = scipy.special.expit(np.float64(outputs))
    assert_close(Bits(outputs).log_prob(bits), scipy.stats.bernoulli.logpmf(bits, p).sum(-1))
    assert_close(Mean(outputs).scores(bits)["mse"], ((outputs - bits) ** 2).mean(-1))


def test_gradients_are_finite_at_extreme_outputs():
    outputs = jnp.array([[1e4, -1e4, 0.0]])
    tokens, bits = jnp.array([1]), jnp.array([[0.0, 1.0, 1.0]])
    assert_close(
        jax.grad(lambda o: Classes(o).log_prob(tokens)[0])(outputs), np.array([[-1, 1, 0]])
    )
    assert_close(jax.grad(lambda o: Bits(o).log_prob(bits)[0])(outputs), np.array([[-1, 1, 0.5]]))


@pytest.mark.parametrize(
    ("sampling", "weights"),
    [
        (Sampling(), PROBABILITIES),
        (Sampling(temperature=0.5), PROBABILITIES**2),
        (Sampling(temperature=0.0), [0, 1, 0, 0, 0, 0]),
        (Sampling(temperature=1e-6), [0, 1, 0, 0, 0, 0]),
        (Sampling(top_k=2), [0, 0.4, 0, 0.25, 0, 0]),
        (Sampling(top_k=99), PROBABILITIES),
        (Sampling(top_p=0.7), [0, 0.4, 0, 0.25, 0.2, 0]),
        (Sampling(top_p=1e-6), [0, 1, 0, 0, 0, 0]),
        (Sampling(top_p=1.0), PROBABILITIES),
        (Sampling(top_k=3, top_p=0.7), [0, 0.4, 0, 0.25, 0, 0]),
    ],
)
def test_samples_follow_the_controls(sampling, weights):
    np.testing.assert_allclose(frequencies(sampling), weights / np.sum(weights), atol=1e-3)


def test_bfloat16_logits_are_sampled_in_float32():
    """A running sum in bfloat16 would stall long before the last of 1,000 classes."""
    logits = jnp.zeros((len(EVEN_NOISE), 1000), jnp.bfloat16)
    assert (np.bincount(Classes(logits).sample(EVEN_NOISE, Sampling())) == 2).all()


def test_noise_at_its_ends_never_picks_an_impossible_class():
    logits = jnp.tile(jnp.array([-jnp.inf, 0.0, 1.0, -jnp.inf]), (2, 1))
    assert Classes(logits).sample(jnp.array([0.0, 1 - 2**-24]), Sampling()).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("temperature", "expected"), [(1, [0.2, 0.9]), (0.5, [1 / 17, 81 / 82]), (0, [0, 1])]
)
def test_bits_follow_the_temperature(temperature, expected):
    logits = jnp.tile(scipy.special.logit(np.array([0.2, 0.9])), (len(EVEN_NOISE), 1))
    bits = Bits(logits).sample(np.tile(EVEN_NOISE[:, None], 2), Sampling(temperature))
    np.testing.assert_allclose(bits.mean(axis=0), expected, atol=1e-3)


def test_targets_that_would_broadcast_are_refused():
    with pytest.raises(ValueError, match=r"targets of shape \(4,\) do not fit .* \(4, 1\)"):
        Mean(normal(4, 1)).scores(normal(4))


@pytest.mark.parametrize(("head", "wrong"), [(Bernoulli(1), -1.0), (LogisticMixture(1), 2.5)])
def test_targets_beyond_a_heads_range_are_refused(head, wrong):
    assert head.fitted(lambda: np.array([[0.0], [1.0]])) == head
    with pytest.raises(ValueError, match=f"one target is {wrong}"):
        head.fitted(lambda: np.array([[0.0], [wrong]]))


def test_labels_of_minus_one_are_not_scored_as_bits():
    with pytest.raises(ValueError, match="0 for no and 1 for yes"):
        Bits(normal(2, 1)).log_prob(np.array([[1], [-1]]))


def test_constants_are_the_training_frequencies():
    weights = np.array([3000.0, 1000.0])
    mean = SquaredError(1).constant(np.array([[1.0], [5.0]]), weights).point()
    classes = jax.nn.softmax(Categorical(3).constant(np.array([0, 2]), weights).logits)
    bits = jax.nn.sigmoid(Bernoulli(1).constant(np.array([[1.0], [0.0]]), weights).logits)
    expected = (np.array([[2.0]]), np.array([[0.75, 0, 0.25]]), np.array([[0.75]]))
    assert_close((mean, classes, bits), expected, tolerance=1e-3)
