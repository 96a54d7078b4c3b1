import jax
import numpy as np
import pytest
import scipy.special
import scipy.stats

import tcnjax
from tcnjax import Autoregressive, generate, heads
from tests import reference
from tests.support import assert_close, compiled, normal, randomized, small_body

KEY = jax.random.key(0)


def token_model(name="wavenet", kernel_size=2, **init):
    model = Autoregressive(small_body(name, kernel_size), heads.Categorical(7))
    return model, jax.tree.map(lambda p: 1.5 * p, randomized(model, tokens(1, 4), **init))


def tokens(rows, steps):
    return np.random.default_rng(steps).integers(7, size=(rows, steps))


@pytest.mark.parametrize(
    ("name", "kernel_size"), [("wavenet", 1), ("tcn", 2), ("wavenet", 3), ("tcn", 5)]
)
def test_the_decoders_logits_match_the_reference(name, kernel_size):
    """Prompts shorter and longer than the field, and rings that wrap twice."""
    model, variables = token_model(name, kernel_size)
    field = model.body.receptive_field
    values = tokens(3, 3 * field + 5)
    expected = reference.autoregressive(model, variables["params"], values)
    assert_close(compiled(model, variables)(values).logits, expected)
    prefill, predict, feed = (
        compiled(model, variables, method=m) for m in ("prefill", "predict", "feed")
    )
    for known in (2, field + 2):
        state, logits = prefill(values[:, :known]), []
        for step in range(known, values.shape[1]):
            prediction, state = predict(state)
            state = feed(values[:, step : step + 1], state)
            logits.append(prediction.logits)
        assert_close(np.concatenate(logits, axis=1), expected[:, known:])


@pytest.mark.parametrize(("kernel_size", "known"), [(1, 5), (2, 0), (3, 5), (5, 0)])
def test_real_values_are_fed_back(kernel_size, known):
    """Through `generate` itself: a point forecast shows the decoder's raw outputs."""
    model = Autoregressive(small_body("wavenet", kernel_size), heads.SquaredError(1))
    prompt, conditioning = normal(3, known, 1), normal(3, known + 300, 2)
    variables = randomized(model, normal(3, 4, 1), conditioning=conditioning[:, :4])
    new = generate(model, variables, KEY, prompt, steps=300, conditioning=conditioning)
    whole = np.concatenate([prompt, new], axis=1)
    expected = reference.autoregressive(model, variables["params"], whole, conditioning)
    assert_close(new, expected[:, known:])


@pytest.mark.parametrize("temperature", [0, 1e-6])
def test_zero_temperature_is_greedy(temperature):
    speaker = normal(3, 2)
    model, variables = token_model(conditioning=speaker[:1])
    new = generate(
        model, variables, KEY, tokens(3, 4), 30, temperature=temperature, conditioning=speaker
    )
    whole = np.concatenate([tokens(3, 4), new], axis=1)
    logits = reference.autoregressive(model, variables["params"], whole, speaker)
    np.testing.assert_array_equal(new, logits[:, 4:].argmax(-1))


def test_samples_follow_the_joint_distribution():
    model, variables = token_model()
    pairs = np.asarray(generate(model, variables, KEY, steps=2, count=20_000))
    every_pair = np.stack(np.divmod(np.arange(49), 7), axis=1)
    log_p = scipy.special.log_softmax(
        reference.autoregressive(model, variables["params"], every_pair), -1
    )
    p = np.exp(np.take_along_axis(log_p, every_pair[..., None], -1).sum((1, 2)))
    counts = np.bincount(pairs[:, 0] * 7 + pairs[:, 1], minlength=49)
    assert scipy.stats.chisquare(counts, p * len(pairs)).pvalue > 1e-3


def test_a_row_depends_on_its_key_and_prompt_alone():
    model, variables = token_model()
    prompt = tokens(3, 6)
    long = generate(model, variables, KEY, prompt, steps=600)
    assert long.shape == (3, 600)
    np.testing.assert_array_equal(generate(model, variables, KEY, prompt[:2], 20), long[:2, :20])
    assert not np.array_equal(long[:, 100:200], long[:, 356:456])
    assert not np.array_equal(generate(model, variables, jax.random.key(1), prompt, 600), long)
    traced = jax.jit(lambda v, k, p: generate(model, v, k, p, steps=600))
    np.testing.assert_array_equal(traced(variables, KEY, prompt), long)
    split = {"params": tcnjax.weight_norm.split(variables["params"])}
    np.testing.assert_array_equal(generate(model, split, jax.random.PRNGKey(0), prompt, 600), long)


def test_ragged_prompts_continue_as_they_would_alone():
    model, variables = token_model("tcn", 3)
    spans, keys = [(0, 6), (4, 6), (1, 4), (0, 0)], jax.random.split(KEY, 4)
    mask = np.array([[start <= t < end for t in range(6)] for start, end in spans])
    prompt = np.where(mask, tokens(4, 6), -1)
    together = generate(model, variables, keys, prompt, steps=20, mask=mask)
    for row, (start, end) in enumerate(spans):
        alone = generate(
            model, variables, keys[row : row + 1], prompt[row : row + 1, start:end], 20
        )
        np.testing.assert_array_equal(together[row], alone[0])


def test_bits_are_generated():
    model = Autoregressive(small_body("tcn"), heads.Bernoulli(5))
    variables = randomized(model, normal(1, 4, 5))
    new = generate(model, variables, KEY, steps=12, count=2, temperature=0)
    np.testing.assert_array_equal(
        new, reference.autoregressive(model, variables["params"], new) > 0
    )


def test_temperature_and_length_do_not_compile_again():
    model, variables = token_model()
    generate(model, variables, KEY, tokens(2, 3), steps=300, temperature=0.7)
    before = tcnjax.decode._continue_compiled._cache_size()
    generate(model, variables, KEY, tokens(2, 3), steps=900, temperature=1)
    assert tcnjax.decode._continue_compiled._cache_size() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": np.array([[1, 7]])}, "token 7 is out of range"),
        ({"prompt": np.array([1, 2])}, r"shape \(batch, time\), not \(2,\)"),
        ({"prompt": "Once"}, "encode text with"),
        ({"prompt": tokens(0, 2)}, r"not \(0, 2\)"),
        ({"key": 0}, "key must be a JAX key"),
        ({"steps": 0}, "steps must be"),
        ({"steps": 10**12}, "steps must be at most 2,147,482,624"),
        ({"steps": 10**7, "count": 1000}, "10,000,000,000 numbers.*use generate_chunks"),
        ({"count": 10**9}, "count must be at most 1,048,576"),
        ({"conditioning": [0.5]}, r"cannot condition on shape \(\)"),
        ({"conditioning": np.full((1, 2), np.nan)}, "NaN in the conditioning"),
        ({"temperature": -1.0}, "temperature must be"),
        ({"temperature": float("nan")}, "temperature must be"),
        ({"top_p": 0.0}, "top_p must be"),
        ({"top_k": 0}, "top_k must be"),
        ({"count": 0}, "count must be"),
        ({"prompt": tokens(2, 2), "count": 3}, "needs one prompt"),
        ({"steps": 5, "conditioning": normal(1, 4, 2)}, "length 4 does not fit 5 steps"),
    ],
)
def test_bad_arguments_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        generate(*token_model(), **{"key": KEY} | options)


def test_nan_is_refused_rather_than_drawn_as_the_first_class():
    model = Autoregressive(small_body("tcn"), heads.Bernoulli(5))
    prompt = np.full((1, 4, 5), np.nan, np.float32)
    variables = randomized(model, prompt)
    with pytest.raises(ValueError, match="NaN in the prompt"):
        generate(model, variables, KEY, prompt)
    variables["params"]["head"]["projection"]["bias"][0] = np.nan
    with pytest.raises(ValueError, match="NaN in the variables"):
        generate(model, variables, KEY)
