"""Every way of running a stack gives the same numbers."""

import itertools
import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tcnjax
from tests import reference
from tests.support import (
    assert_close,
    bodies,
    compiled,
    flops,
    normal,
    randomized,
    small_body,
)

each_body = pytest.mark.parametrize("name", ["tcn", "wavenet"])
# test_decode.py streams the other four pairs.
each_kernel_size = pytest.mark.parametrize(
    ("name", "kernel_size"), [("tcn", 1), ("wavenet", 2), ("tcn", 3), ("wavenet", 5)]
)


def in_chunks(body, variables, x, lengths, **per_step):
    stream = compiled(body, variables, method="stream")
    edges, state, pieces = [0, *np.cumsum(lengths), x.shape[1]], None, []
    for start, end in itertools.pairwise(edges):
        options = {name: value[:, start:end] for name, value in per_step.items()}
        y, state = stream(x[:, start:end], state, **options)
        pieces.append(y)
    return jnp.concatenate(pieces, axis=1)


@partial(jax.jit, static_argnums=0)
def scored_gradient(body, variables, x, scored, **options):
    """Through the parallel call, compiled once for any choice of steps."""

    def loss(variables, x):
        return (jnp.sin(body.apply(variables, x, **options)) * scored).sum()

    return jax.grad(loss, (0, 1))(variables, x)


@each_kernel_size
def test_reference_parallel_chunked_and_last_agree(name, kernel_size):
    """Long enough for every ring to wrap twice."""
    body = small_body(name, kernel_size)
    x = normal(3, 2 * body.receptive_field + 13, 2)
    variables = randomized(body, x)
    expected = reference.body(body, variables["params"], x)
    assert expected.std() > 0.05
    assert_close(compiled(body, variables)(x), expected)
    assert_close(in_chunks(body, variables, x, [1, 2, 7] + [1] * (x.shape[1] - 11)), expected)
    for last in (1, 3):
        assert_close(compiled(body, variables, last=last)(x), expected[:, -last:])


@given(body=bodies(), steps=st.integers(2, 60), data=st.data())
def test_any_options_agree(body, steps, data):
    """Widths, dilations, switches and conditioning in combination."""
    x = normal(2, steps, 3)
    conditioning = data.draw(st.sampled_from([None, normal(2, 2), normal(2, steps, 2)]))
    last, cut = data.draw(st.integers(1, min(steps, 7))), data.draw(st.integers(1, steps - 1))
    variables = randomized(body, x, conditioning=conditioning)
    expected = reference.body(body, variables["params"], x, conditioning)

    @jax.jit
    def every_way(variables, x):
        local = conditioning is not None and conditioning.ndim == 3
        early, late = np.split(conditioning, [cut], axis=1) if local else [conditioning] * 2
        first, state = body.apply(variables, x[:, :cut], conditioning=early, method="stream")
        second, _ = body.apply(variables, x[:, cut:], state, conditioning=late, method="stream")
        return (
            body.apply(variables, x, conditioning=conditioning),
            jnp.concatenate([first, second], axis=1),
            body.apply(variables, x, conditioning=conditioning, last=last),
        )

    assert_close(every_way(variables, x), (expected, expected, expected[:, -last:]))


@each_body
@pytest.mark.parametrize("steps", [1, 3])
def test_sequences_shorter_than_the_dilation(name, steps):
    body, x = small_body(name, dilation_base=3), normal(2, steps, 2)
    variables = randomized(body, x)
    expected = reference.body(body, variables["params"], x)
    assert_close(compiled(body, variables)(x), expected)
    assert_close(compiled(body, variables, last=1)(x), expected[:, -1:])


@each_body
def test_chunks_and_last_give_the_parallel_gradients(name):
    body, x = small_body(name), normal(2, 21, 2)
    variables = randomized(body, x)

    def gradient(run):
        return jax.jit(jax.grad(lambda v, x: jnp.sin(run(v, x)).sum(), (0, 1)))(variables, x)

    def parallel(last):
        scored = np.arange(21)[None, :, None] >= 21 - last
        return scored_gradient(body, variables, x, scored)

    assert_close(gradient(lambda v, x: in_chunks(body, v, x, [1, 7])), parallel(21))
    for last in (1, 3):
        assert_close(gradient(partial(body.apply, last=last)), parallel(last))


def test_last_computes_far_less():
    body, x = tcnjax.TCN((16,) * 8, kernel_size=3), normal(1, 1000, 16)
    variables = randomized(body, x)

    assert flops(partial(body.apply, last=1), variables, x) < flops(body.apply, variables, x) / 4


@each_body
def test_empty_state_carries_a_scan(name):
    body, x = small_body(name), normal(2, 30, 2)
    variables = randomized(body, x)

    def step(state, value):
        y, state = body.apply(variables, value[:, None], state, method="stream")
        return state, y[:, 0]

    state = compiled(body, variables, method="empty_state")(x[:, :1])
    _, y = jax.lax.scan(step, state, x.swapaxes(0, 1))
    assert_close(y.swapaxes(0, 1), reference.body(body, variables["params"], x))


def test_a_stream_object_keeps_the_state():
    body, x = small_body("wavenet"), normal(2, 20, 2)
    variables = randomized(body, x)
    stream = tcnjax.Stream(body, tcnjax.weight_norm.split(variables))
    for _ in range(2):
        y = np.concatenate([stream(chunk) for chunk in np.split(x, 10, axis=1)], axis=1)
        assert_close(y, reference.body(body, variables["params"], x))
        stream.state = None


def test_a_step_updates_the_ring_in_place():
    """A copy of the ring would make the cost of a step grow with the dilation."""
    body, x = tcnjax.WaveNet(13, 4, 4), normal(1, 1, 4)
    variables = randomized(body, x)
    state = jax.eval_shape(partial(body.apply, method="empty_state"), variables, x)
    step = jax.jit(partial(body.apply, method="stream"), donate_argnums=2)
    text = step.lower(variables, x, state).compile().as_text()
    assert "f32[8191,1,4]" in text
    assert not re.search(r"f32\[8191,1,4\]\S* copy\(", text)


SEQUENCES = [[(3, 8)], [(0, 5)], [(0, 4), (4, 5), (5, 12)], [(1, 4), (6, 9), (9, 11)]]


def packed_rows():
    """Rows padded with NaN on either side, split by resets, and both at once."""
    x, conditioning = normal(4, 12, 2), normal(4, 12, 3)
    mask, reset = np.zeros((2, 4, 12), bool)
    for row, spans in enumerate(SEQUENCES):
        for start, end in spans:
            reset[row, start] = start > 0 and mask[row, start - 1]
            mask[row, start:end] = True
    x[~mask] = conditioning[~mask] = np.nan
    return x, {"mask": mask, "reset": reset, "conditioning": conditioning}


@each_kernel_size
def test_masked_and_reset_rows_give_their_sequences_alone(name, kernel_size):
    body, (x, options) = small_body(name, kernel_size), packed_rows()
    variables = randomized(body, x, **options)
    y = np.asarray(compiled(body, variables)(x, **options))
    expected = np.zeros(y.shape)
    for row, spans in enumerate(SEQUENCES):
        for span in spans:
            alone = np.s_[row : row + 1, slice(*span)]
            expected[alone] = reference.body(
                body, variables["params"], x[alone], options["conditioning"][alone]
            )
    assert_close(y, expected)
    assert_close(in_chunks(body, variables, x, [1, 4, 1, 1, 4], **options), expected)
    ends = [spans[-1][1] for spans in SEQUENCES]
    for last in (1, 3):
        tails = np.stack([row[end - last : end] for row, end in zip(expected, ends, strict=True)])
        assert_close(compiled(body, variables, last=last)(x, **options), tails)


@each_body
def test_masked_and_reset_rows_give_the_gradients_of_their_sequences(name):
    body, (x, options) = small_body(name), packed_rows()
    variables = randomized(body, x, **options)
    total, inputs = jax.tree.map(np.zeros_like, variables), np.zeros_like(x)
    for row, spans in enumerate(SEQUENCES):
        for span in spans:
            alone = np.s_[row : row + 1, slice(*span)]
            steps = span[1] - span[0]  # Zeros after them cannot reach them, and need no mask.
            own, given, scored = (
                np.pad(part[alone], [(0, 0), (0, 12 - steps), (0, 0)])
                for part in (x, options["conditioning"], np.ones((4, 12, 1), bool))
            )
            grads, by_step = scored_gradient(body, variables, own, scored, conditioning=given)
            total, inputs[alone] = jax.tree.map(np.add, total, grads), by_step[:, :steps]
    assert_close(scored_gradient(body, variables, x, True, **options), (total, inputs))


def test_a_reset_holds_in_later_chunks_that_pass_no_flags():
    body, x = small_body("tcn"), normal(2, 30, 2)
    variables = randomized(body, x)
    stream = compiled(body, variables, method="stream")
    reset = np.zeros((2, 10), bool)
    reset[0, 8] = True
    _, state = stream(x[:, :10], None, reset=reset)
    y, _ = stream(x[:, 10:], state)
    assert_close(y[:1], reference.body(body, variables["params"], x[:1, 8:])[:, 2:])
    assert_close(y[1:], reference.body(body, variables["params"], x[1:])[:, 10:])


@each_body
@pytest.mark.parametrize("train", [False, True])
def test_the_future_leaves_the_past_alone(name, train):
    body, x = small_body(name, dropout=0.2, dropout_kind="element"), normal(2, 24, 2)
    run = compiled(body, randomized(body, x), train=train)
    tcnjax.checks.assert_causal(
        lambda x: run(x, rngs={"dropout": jax.random.key(0)}), x, tolerance=0
    )


@pytest.mark.parametrize("skip", [True, False])
def test_every_wavenet_parameter_gets_a_gradient(skip):
    body, x = tcnjax.WaveNet(3, 8, 8, skip=skip), normal(4, 16, 2)
    variables = jax.jit(body.init)(jax.random.key(0), x)
    grads = jax.jit(jax.grad(lambda v: body.apply(v, x).sum()))(variables)
    assert all(np.abs(g).max() > 0 for g in jax.tree.leaves(grads))
    assert ("residual" in variables["params"]["dilated_2"]) != skip


def test_bfloat16_stays_bfloat16():
    body, x = small_body("wavenet", dropout=0.1), normal(2, 16, 2)
    variables = randomized(body, x)
    halved = jax.tree.map(lambda a: jnp.asarray(a, jnp.bfloat16), (variables, x))
    y, _ = compiled(body, halved[0], method="stream")(halved[1])
    assert y.dtype == jnp.bfloat16
    assert_close(np.float32(y), reference.body(body, variables["params"], x), tolerance=0.05)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (normal(8, 2), {}, r"\(batch, time, channels\), got \(8, 2\)"),
        (normal(1, 0, 2), {}, "at least one"),
        (normal(1, 8, 2), {"mask": np.ones((1, 7), bool)}, "mask must be a bool array"),
        (normal(1, 8, 2), {"reset": np.ones((1, 8))}, "reset must be a bool array"),
        (normal(1, 8, 2), {"last": 9}, "more than the 8 steps"),
        (normal(1, 8, 2), {"last": 0}, "last must be"),
        (normal(1, 8, 2), {"conditioning": normal(1, 7, 2)}, "conditioning of shape"),
    ],
)
def test_bad_calls_name_the_cause(x, options, message):
    with pytest.raises(ValueError, match=message):
        small_body("tcn").init(jax.random.key(0), x, **options)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tcnjax.TCN(32), "a width for each level"),
        (lambda: tcnjax.TCN(()), "at least one level"),
        (lambda: tcnjax.TCN((4, 0)), "width must be"),
        (lambda: tcnjax.TCN((4,), kernel_size=0), "kernel_size must be"),
        (lambda: tcnjax.TCN((4, 4), dilations=(1,)), "1 dilations do not fit 2 levels"),
        (lambda: tcnjax.TCN((4,), dropout=1.0), "dropout must be"),
        (lambda: tcnjax.TCN((4,), dropout_kind="spatial"), "'channel' or 'element'"),
        (lambda: tcnjax.WaveNet(3, (4, 4)), "2 residual_channels do not fit 3"),
        (lambda: tcnjax.WaveNet(30), "repeat them with `stacks`"),
    ],
)
def test_bad_options_are_refused_at_construction(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_state_from_elsewhere_is_refused():
    body, x = small_body("tcn"), normal(2, 4, 2)
    variables = randomized(body, x)
    _, state = compiled(body, variables, method="stream")(x)
    with pytest.raises(ValueError, match="for 2 rows but the chunk has 1"):
        compiled(body, variables, method="stream")(x[:1], state)
    with pytest.raises(ValueError, match="another model"):
        compiled(body.clone(dilation_base=3), variables, method="stream")(x, state)
