"""What holds for each registered kind."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.stats

import tcnjax
from tcnjax import heads, mu_law
from tcnjax.heads import Sampling
from tcnjax.training import tables
from tests.heads.support import repeated
from tests.support import assert_close, compiled, normal, randomized

OPTIONS = {
    "binned": {"bins": 8, "low": -2.0, "high": (1.0, 3.0)},
    "quantiles": {"levels": (0.1, 0.5)},
}
OPTIONS |= {kind: {"components": 2} for kind in heads.KINDS if "mixture" in kind}
HEADS = {
    kind: cls(16 if cls.predicts_tokens else 2, **OPTIONS.get(kind, {}))
    for kind, cls in heads.KINDS.items()
    if cls.__module__.startswith("tcnjax.")
}
RANKED = ("categorical", "binned", "mu_law_mixture")
RESCALED = (
    "squared_error",
    "absolute_error",
    "quantiles",
    "binned",
    "gaussian",
    "student_t",
    "gaussian_mixture",
)
BODIES = {"tcn": tcnjax.TCN((4,), kernel_size=2), "wavenet": tcnjax.WaveNet(1, 4, 6, stacks=1)}
KEY = jax.random.key(0)


def noise(head, count):
    return jax.vmap(head.noise)(jax.random.split(KEY, count))


@pytest.mark.parametrize(("kind", "name"), list(zip(HEADS, itertools.cycle(BODIES))))
def test_the_decoder_agrees_with_the_parallel_pass(kind, name):
    head = HEADS[kind]
    model = tcnjax.Autoregressive(BODIES[name], head)
    prompt = np.ones((1, 2), np.int32) if head.predicts_tokens else np.ones((1, 2, 2), np.float32)
    variables = randomized(model, prompt)
    new = tcnjax.generate(model, variables, KEY[None], prompt, steps=6, temperature=0.8)

    @jax.jit
    def parallel(new):
        prediction = model.apply(variables, jnp.concatenate([prompt, new], axis=1))
        drawn = jax.vmap(lambda step: head.noise(jax.random.fold_in(KEY, step)))(jnp.arange(6))
        return jax.tree.map(lambda x: x[0, 2:], prediction).sample(drawn, Sampling(0.8))

    assert new.dtype == prompt.dtype
    assert_close(new[0], parallel(new), tolerance=1e-4)


@pytest.mark.parametrize("kind", HEADS)
def test_everything_is_finite_at_extreme_outputs(kind):
    head, rng = HEADS[kind], np.random.default_rng(0)
    width = randomized(head, normal(1, 1))["params"]["projection"]["bias"].size
    identity = {"params": {"projection": {"kernel": np.eye(width), "bias": np.zeros(width)}}}
    outputs = np.float32(rng.choice([-1e4, -100, -20, 0, 100, 1e4], (2000, width)))
    values = {"negative_binomial": [0, 1, 80, 1e8], "bernoulli": [0, 1]}.get(kind, [-1, 0, 1, 1e3])
    targets = np.float32(rng.choice(values, (2000, 2)))
    targets = rng.choice([0, 8, 15], 2000) if head.predicts_tokens else targets

    def loss(outputs):
        prediction = head.apply(identity, outputs)
        scores = prediction.scores(targets)
        return scores["loss"].sum(), (scores, prediction.sample(noise(head, 2000), Sampling()))

    results = jax.jit(jax.grad(loss, has_aux=True))(outputs)
    assert all(np.isfinite(result).all() for result in jax.tree.leaves(results))


@pytest.mark.parametrize("kind", HEADS)
def test_shapes_types_and_refusals(kind):
    head, features = HEADS[kind], jnp.zeros((3, 4), jnp.bfloat16)
    variables = optax.tree.cast(randomized(head, features), jnp.bfloat16)
    prediction = jax.eval_shape(head.apply, variables, features)
    assert {leaf.dtype for leaf in jax.tree.leaves(prediction)} == {np.dtype("float32")}
    assert (
        tables.from_table(
            type(head), {k: v for k, v in tables.to_table(head).items() if k != "kind"}
        )
        == head
    )
    with pytest.raises(ValueError, match="do not fit"):
        jax.eval_shape(lambda p: p.scores(np.zeros((3, 1), int)), prediction)

    def ranked(prediction):
        return prediction.sample(noise(head, 3), Sampling(top_k=2))

    if kind in RANKED:
        jax.eval_shape(ranked, prediction)
    else:
        with pytest.raises(ValueError, match="use temperature alone"):
            jax.eval_shape(ranked, prediction)


@pytest.mark.parametrize("kind", RESCALED)
def test_a_rescaled_prediction_is_that_of_the_rescaled_target(kind):
    head, features, targets = HEADS[kind], normal(5, 4), normal(5, 2)
    scale, shift = np.float32([[0.3], [1], [2], [50], [1000]]), normal(5, 1)

    @jax.jit
    def both(prediction):
        moved = prediction.rescaled(scale, shift)
        found, expected = [(moved.point() - shift) / scale], [prediction.point()]
        if isinstance(prediction, heads.Distribution):
            stretch = 0 if kind == "binned" else 2 * np.log(scale[:, 0])
            found.append(moved.log_prob(targets * scale + shift) + stretch)
            expected.append(prediction.log_prob(targets))
        return found, expected

    assert_close(*both(compiled(head, randomized(head, features))(features)))


def known_law(kind):
    """Targets whose spread is even, and the loss of the law that they follow."""
    u = (np.arange(400) + 0.5) / 400
    if kind in ("absolute_error", "quantiles"):
        y, levels = scipy.stats.expon.ppf(u), np.array([0.5] if "error" in kind else [0.1, 0.5])
        excess = y[:, None] - scipy.stats.expon.ppf(levels)
        return y, np.maximum(levels * excess, (levels - 1) * excess).mean() * 2 / len(levels)
    if kind == "negative_binomial":
        law = scipy.stats.nbinom(2, 0.4)
        return law.ppf(u), -law.logpmf(law.ppf(u)).mean()
    if kind == "binned":
        return u * 1.5 - 2, np.log(4)
    if kind == "gaussian_mixture":
        y = np.concatenate(
            [scipy.stats.norm(-1, 0.3).ppf(u[2::4]), *[scipy.stats.norm(2, 0.5).ppf(u[2::4])] * 3]
        )
        return y, -np.log(
            scipy.stats.norm([-1, 2], [0.3, 0.5]).pdf(y[:, None]) @ [0.25, 0.75]
        ).mean()
    if "mixture" in kind:
        law = scipy.stats.logistic(0.02, 0.005)
        if kind == "logistic_mixture":
            return law.ppf(u), law.entropy() - np.log(2 / 65535)
        tokens = mu_law.encode(law.ppf(u))
        mass = law.cdf(mu_law.decode(tokens + 0.5)) - law.cdf(mu_law.decode(tokens - 0.5))
        return tokens, -np.log(mass).mean()
    law = scipy.stats.norm(1, 0.3) if kind == "gaussian" else scipy.stats.t(4, 1, 0.3)
    return law.ppf(u), -law.logpdf(law.ppf(u)).mean()


@pytest.mark.parametrize(
    "kind", sorted(HEADS.keys() - {"squared_error", "categorical", "bernoulli"})
)
def test_training_and_the_constant_both_recover_a_known_law(kind):
    """The loss exceeds the true law's by the divergence between the two."""
    targets, best = known_law(kind)
    options = {"high": 1.0} if kind == "binned" else {}
    head = HEADS[kind].clone(size=256 if HEADS[kind].predicts_tokens else 1, **options)
    targets = targets if head.predicts_tokens else np.float32(targets[:, None])
    features, optimizer = (
        np.ones((1, 1), np.float32),
        optax.adam(optax.cosine_decay_schedule(0.1, 200)),
    )

    def loss(prediction):
        single = jax.tree.map(lambda x: x[0], prediction)
        return repeated(single, len(targets)).scores(targets)["loss"].mean()

    def step(carry, _):
        variables, state = carry
        value, gradient = jax.value_and_grad(lambda v: loss(head.apply(v, features)))(variables)
        updates, state = optimizer.update(gradient, state)
        return (optax.apply_updates(variables, updates), state), value

    @jax.jit
    def losses(variables, constant):
        history = jax.lax.scan(step, (variables, optimizer.init(variables)), length=200)[1]
        return history[-1], loss(constant)

    # Targets of weight zero must not move the constant.
    padded, weights = np.concatenate([targets, 0 * targets]), np.repeat([1.0, 0.0], len(targets))
    found = losses(randomized(head, features), head.constant(padded, weights))
    np.testing.assert_allclose(found, best, atol=0.01)


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        ("gaussian", "size", -1),
        *itertools.product(["quantiles"], ["levels"], [(), (0.5, 0.1), (0.5, 0.5), (0, 0.5), 0.5]),
        ("binned", "bins", 0),
        ("binned", "low", 2.0),
        ("binned", "high", (1.0, 2.0, 3.0)),
        ("binned", "high", np.inf),
        ("binned", "estimate", "median"),
        ("gaussian_mixture", "components", 0),
        ("logistic_mixture", "resolution", 1),
        ("logistic_mixture", "amplitude", 0.0),
        ("mu_law_mixture", "size", 1),
    ],
)
def test_bad_fields_are_refused_at_construction(kind, field, value):
    with pytest.raises(ValueError, match=field):
        HEADS[kind].clone(**{field: value})
