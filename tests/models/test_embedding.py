"""Tied tables and dropout of embedded tokens."""

from functools import partial

import jax
import numpy as np
import pytest

import tcnjax
from tcnjax import hardware, heads
from tcnjax.data import Source, Windows
from tcnjax.hardware import Layout
from tcnjax.heads import categorical
from tcnjax.models import Body, Embedding
from tcnjax.training import SGD, Config, Learner
from tests.support import assert_close, compiled, randomized

TOKENS = np.random.default_rng(0).integers(11, size=(3, 12))
KEY = jax.random.key(0)


class Identity(Body):
    def __call__(self, x, **options):
        return x


@pytest.fixture(params=["plain", "chunked"])
def features(request, monkeypatch):
    """Another width for each softmax, or the decoder would reuse its trace of an equal model."""
    if request.param == "plain":
        return 7
    monkeypatch.setattr(categorical, "MANY_CLASSES", 10)
    return 6


def tied_model(features=5, **options):
    encoder = Embedding(11, features, tied=True, **options)
    return tcnjax.Autoregressive(tcnjax.TCN((5,), kernel_size=2), heads.Categorical(11), encoder)


@pytest.mark.parametrize("width", [5, 7])
def test_a_tied_model_is_an_untied_one_with_one_table_in_two_places(width):
    tied = tied_model(width)
    untied = tied.clone(encoder=Embedding(11, width))
    params = randomized(tied, TOKENS)["params"]
    assert set(params["head"]) == ({"bias"} if width == 5 else {"bias", "to_embedding"})

    def untie(params):
        kernel, head = params["encoder"]["embedding"].T, params["head"]
        kernel = kernel if width == 5 else head["to_embedding"]["kernel"] @ kernel
        return params | {"head": {"projection": {"kernel": kernel, "bias": head["bias"]}}}

    def gradient(model, change):
        def loss(params):
            return model.apply({"params": change(params)}, TOKENS).log_prob(TOKENS).sum()

        return jax.jit(jax.value_and_grad(loss))(params)

    assert_close(gradient(tied, dict), gradient(untied, untie))


def test_streaming_and_decoding_use_the_tied_table(features):
    model = tied_model(features, dropout=0.5)
    variables = randomized(model, TOKENS)
    new = tcnjax.generate(model, variables, KEY, TOKENS[:, :4], 8, temperature=0)
    tokens = np.concatenate([TOKENS[:, :4], new], axis=1)
    whole, stream = compiled(model, variables)(tokens), compiled(model, variables, method="stream")
    np.testing.assert_array_equal(whole.point()[:, 4:], new)
    assert_close(stream(tokens[:, 6:], stream(tokens[:, :6])[1])[0].logits, whole.logits[:, 6:])


@pytest.mark.parametrize(
    ("options", "deviation"),
    [({}, 1), ({"tied": True}, 1 / 16), ({"tied": True, "deviation": 0.01}, 0.01)],
)
def test_the_first_table_and_bias(options, deviation):
    model = tcnjax.Model(Identity(), heads.Categorical(50), Embedding(50, 256, **options))
    params = jax.jit(model.init)(KEY, TOKENS)["params"]
    assert np.std(params["encoder"]["embedding"]) == pytest.approx(deviation, rel=0.03)
    assert not np.any(params["head"].get("projection", params["head"])["bias"])


@pytest.mark.parametrize("head", [heads.Categorical(12), heads.SquaredError(11)])
def test_tying_needs_a_categorical_head_of_the_same_size(head):
    with pytest.raises(ValueError, match="11 tokens needs a Categorical head of that size"):
        jax.eval_shape(tied_model().clone(head=head).init, KEY, TOKENS)


@pytest.mark.parametrize(("field", "value"), [("dropout", 1.0), ("deviation", 0.0)])
def test_bad_fields_are_refused(field, value):
    with pytest.raises(ValueError, match=f"{field} must be"):
        Embedding(**{field: value})


def test_dropout_zeroes_elements_of_the_inputs_in_training_only():
    model = tcnjax.Model(Identity(), heads.Categorical(11), Embedding(11, 200, True, dropout=0.25))
    variables = randomized(model, TOKENS)
    apply = partial(model.apply, variables, TOKENS, capture_intermediates=True)
    table = variables["params"]["encoder"]["embedding"]

    def read(**options):
        prediction, state = apply(**options)
        (features,) = state["intermediates"]["body"]["__call__"]
        # The head's side of the table keeps every element.
        bias = variables["params"]["head"]["bias"]
        assert_close(prediction.logits, np.asarray(features) @ table.T + bias)
        return np.asarray(features)

    assert_close(read(), table[TOKENS])
    dropped = read(train=True, rngs={"dropout": KEY})
    kept = dropped != 0
    assert_close(dropped, table[TOKENS] * kept / 0.75)
    assert kept.mean() == pytest.approx(0.75, abs=0.02)
    assert (kept[:, 1:] != kept[:, :-1]).mean() == pytest.approx(2 * 0.75 * 0.25, abs=0.03)
    with pytest.raises(ValueError, match="needs a key"):
        read(train=True)


def one_step(features, devices, dropout=0.4, dtype="float32"):
    source = Source({"train": Windows(TOKENS.ravel(), 8, 2)}, heads.Categorical(11))
    layout = Layout.over_devices(5, "data", jax.devices()[:devices])
    config = Config(steps=1, optimizer=SGD(1.0), dtype=dtype)
    learner = Learner(tied_model(features, dropout=dropout), config, layout)
    batch = source.batch(0, 0, 5, layout.rows)
    return jax.device_get(learner.update(learner.init(batch), batch)[0].params)


def test_devices_micro_batches_and_bfloat16_leave_a_step_as_it_is(features, monkeypatch):
    expected = one_step(features, devices=1)
    with pytest.raises(AssertionError):
        assert_close(one_step(features, devices=1, dropout=0.0), expected, 5e-3)
    assert_close(one_step(features, devices=1, dtype="bfloat16"), expected, 5e-3)
    monkeypatch.setattr(hardware.Layout, "micro_batch_rows", lambda *_: 2)
    assert_close(one_step(features, devices=2), expected)
