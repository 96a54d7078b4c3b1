"""Conditioning is the same in the parallel call, in any chunking and in the decoder."""

import jax
import numpy as np
import pytest

import tcnjax
from tcnjax import heads
from tcnjax.models import Conditioner
from tests import reference
from tests.support import assert_close, compiled, normal, randomized, small_body

HOP = 6
IDS, VECTORS = np.array([2, 0]), normal(2, 3)
each_kind = pytest.mark.parametrize(
    ("name", "options"),
    [("tcn", {}), ("wavenet", {"upsampling": "learned", "factors": (2, 3)})],
)


def conditioned(name, steps, **options):
    conditioner = Conditioner(ids=3, hop=HOP, features=4, **options)
    model = tcnjax.Autoregressive(small_body(name), heads.Categorical(7), conditioner=conditioner)
    tokens = np.random.default_rng(0).integers(7, size=(2, steps))
    given = IDS, VECTORS, normal(2, -(-steps // HOP), 5)
    return model, randomized(model, tokens, conditioning=given), tokens, given


@each_kind
def test_each_step_gets_its_id_its_vector_and_its_own_frame(name, options):
    model, variables, _, given = conditioned(name, 20, **options)
    params = variables["params"]["conditioner"]
    expected = np.zeros((2, 20, 4 + 3 + (4 if options else 5)))
    for step in range(20):
        frame = given[2][:, step // HOP]
        if options:
            frame = reference.layer(params["frames_2"], frame)
            for stage, place in enumerate(divmod(step % HOP, 3)):
                frame = reference.layer(params[f"frames_2_{stage}"], frame)[:, 4 * place :][:, :4]
        expected[:, step] = np.hstack([params["ids_0"]["embedding"][IDS], VECTORS, frame])
    assert_close(model.apply(variables, given, 20, method="condition"), expected)


@each_kind
def test_chunks_that_begin_within_a_frame(name, options):
    model, variables, tokens, (*whole_row, frames) = conditioned(name, 20, **options)
    flags = {"reset": np.tile(np.arange(20) == 9, (2, 1)), "mask": np.arange(20) >= [[0], [4]]}
    expected = compiled(model, variables)(tokens, conditioning=(*whole_row, frames), **flags).logits
    state, stream = None, compiled(model, variables, method="stream")
    for start, end in ((0, 4), (4, 9), (9, 20)):
        given = (*whole_row, frames[:, start // HOP : -(-end // HOP)])
        chunk = {key: flag[:, start:end] for key, flag in flags.items()}
        prediction, state = stream(
            tokens[:, start:end], state, conditioning=given, offset=start % HOP, **chunk
        )
        assert_close(prediction.logits, expected[:, start:end])


@each_kind
def test_the_decoder_follows_the_frames_across_its_chunks(name, options):
    model, variables, tokens, given = conditioned(name, 305, **options)
    variables["params"]["head"]["projection"]["bias"] *= 0  # Or one class would always win.
    prompt, key = tokens[:, :5], jax.random.key(0)
    new = tcnjax.generate(model, variables, key, prompt, 300, temperature=0, conditioning=given)
    logits = compiled(model, variables)(np.hstack([prompt, new]), conditioning=given).logits[:, 5:]
    assert len(np.unique(new)) > 1
    assert_close(np.take_along_axis(logits, new[..., None], 2)[..., 0], logits.max(2))


def test_lengths_that_do_not_match_give_both_numbers():
    with pytest.raises(ValueError, match="multiply to 256, but the hop is 128"):
        Conditioner(hop=128, upsampling="learned", factors=(16, 16))
    model, variables, tokens, given = conditioned("tcn", 20)
    with pytest.raises(ValueError, match="length 4 does not fit 10 steps: at a hop of 6, give 2"):
        model.apply(variables, tokens[:, :10], conditioning=given)
    with pytest.raises(ValueError, match="token 3 is out of range"):
        model.apply(variables, tokens, conditioning=(IDS + 1, *given[1:]))
    with pytest.raises(ValueError, match="token 3 is out of range"):
        tcnjax.generate(
            model,
            variables,
            jax.random.key(0),
            tokens[:, :5],
            15,
            conditioning=(IDS + 1, *given[1:]),
        )
