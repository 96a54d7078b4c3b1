import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tcnjax.data import Adding, Copy, Sequences, Source, Windows, length_buckets
from tcnjax.heads import Categorical, SquaredError
from tests.support import assert_close, normal


def numbered(count):
    inputs = np.arange(count, dtype=np.float32).reshape(count, 1, 1)
    return Source.from_arrays((inputs, inputs[:, 0]), (inputs, inputs[:, 0]))


def ragged():
    sequences = [np.full(n, n) for n in range(1, 60)]
    return Source({"train": Sequences(sequences, length_buckets(sequences))}, Categorical(60))


def test_each_epoch_is_a_new_permutation():
    source = numbered(10)
    seen = np.concatenate([source.batch(0, step, 4).targets[:, 0] for step in range(5)])
    assert sorted(seen[:10]) == sorted(seen[10:]) == list(range(10))
    assert list(seen[:10]) != list(seen[10:])
    assert list(source.batch(1, 0, 10).targets[:, 0]) != list(seen[:10])


@pytest.mark.parametrize(
    "source",
    [numbered(9), ragged(), Source({"train": Windows(np.arange(500), 16, 4)}, Categorical(500))],
)
def test_hosts_make_their_rows_of_one_global_batch(source):
    whole = source.batch(3, 7, 5)
    parts = [source.batch(3, 7, 5, range(start, start + 2)) for start in (0, 2, 4, 6)]
    joined = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
    assert_close(
        jax.tree.map(lambda a: a[:5] * 1.0, joined), jax.tree.map(lambda a: a * 1.0, whole), 0
    )
    assert not joined.weights[5:].any()


def test_a_large_split_gives_the_same_sample_each_time():
    def seen(most):
        batches = numbered(100).evaluation_batches("validation", 8, most=most)
        return np.concatenate([batch.targets[batch.weights > 0, 0] for batch in batches]).tolist()

    assert seen(3) == seen(3)
    assert len(set(seen(3))) == 24
    assert max(seen(3)) > 50
    assert seen(13) == list(range(100))


def test_many_lengths_take_few_shapes():
    source = ragged()
    batches = [source.batch(0, step, 1) for step in range(59)]
    assert len({batch.inputs.shape for batch in batches}) <= 5
    assert sorted(batch.weights.sum() for batch in batches) == list(range(1, 60))


@settings(max_examples=100)
@given(size=st.integers(1, 90), length=st.integers(1, 20), data=st.data())
def test_windows_score_every_value_once_after_its_true_context(size, length, data):
    context = data.draw(st.integers(0, length - 1))
    windows = Windows(np.arange(size), length, context)
    source = Source({"train": windows, "test": windows}, Categorical(size))
    batches = list(source.evaluation_batches("test", 3))
    assert np.concatenate([b.targets[b.weights > 0] for b in batches]).tolist() == list(range(size))
    for batch in [*batches, source.batch(0, 0, 4)]:
        np.testing.assert_array_equal(batch.targets, batch.inputs[:, context:])
        valid = np.ones(batch.inputs.shape, bool) if batch.mask is None else batch.mask
        for row, step in np.argwhere(batch.weights):
            seen = batch.inputs[row, : context + step + 1][valid[row, : context + step + 1]]
            assert (np.diff(seen) == 1).all()


def test_adding():
    source = Adding(length=5, train_size=20_000).load(0)
    batch = source.splits["train"].everything
    numbers, marks = batch.inputs[..., 0], batch.inputs[..., 1]
    assert (marks.sum(axis=1) == 2).all()
    np.testing.assert_allclose(marks.mean(axis=0), 0.4, atol=0.015)
    np.testing.assert_allclose(batch.targets[:, 0], (numbers * marks).sum(axis=1), rtol=1e-6)
    assert batch.targets.var() == pytest.approx(1 / 6, abs=0.005)
    firsts = [split.everything.inputs[0, 0, 0] for split in source.splits.values()]
    assert len(set(firsts)) == 3


def test_copy():
    source = Copy(length=1000, train_size=50).load(0)
    batch = source.batch(0, 0, 50)
    digits = batch.inputs[:, :10, 0]
    assert set(digits.ravel()) == set(range(1, 9))
    assert batch.inputs[0, 10:, 0].tolist() == [0] * 999 + [9] * 11
    np.testing.assert_array_equal(batch.targets, np.pad(digits, ((0, 0), (1010, 0))))
    assert source.baseline[1]["loss"] == pytest.approx(0.02039, abs=1e-5)


def test_a_set_too_large_for_memory_is_refused():
    with pytest.raises(ValueError, match="past the limit"):
        Adding(length=10**6)


def test_arrays_choose_their_head_and_readout():
    x, labels = normal(4, 5, 2), np.array([0, 2, 1, 0])
    classes = Source.from_arrays((x, labels), (x, labels))
    assert (classes.head, classes.readout) == (Categorical(3), "last")
    steps = Source.from_arrays((x, x), (x, x))
    assert (steps.head, steps.readout) == (SquaredError(2), "every")


@pytest.mark.parametrize(
    ("inputs", "targets", "message"),
    [
        (normal(4, 5), normal(4), "must be .examples, time, channels."),
        (normal(4, 5, 2), normal(3), "do not fit"),
        (normal(4, 5, 2), np.array([0, 1, -1, 0]), "hold -1 in example 2"),
        (normal(4, 5, 2) * np.nan, normal(4), "hold nan in example 0"),
    ],
)
def test_bad_arrays_name_the_cause(inputs, targets, message):
    with pytest.raises(ValueError, match=message):
        Source.from_arrays((inputs, targets), (inputs, targets))


@pytest.mark.parametrize(
    ("inputs", "targets", "message"),
    [
        (normal(4, 5, 3), normal(4), "test has 3 channels .* train has 2 channels"),
        (normal(4, 5, 2), np.arange(4), "test has 2 channels and a class an example"),
        (normal(4, 5, 2), np.arange(4) + 2**32, "too large for a token or a class"),
    ],
)
def test_a_test_split_that_would_fail_after_training_is_refused_before(inputs, targets, message):
    usual = normal(4, 5, 2), normal(4)
    with pytest.raises(ValueError, match=message):
        Source.from_arrays(usual, usual, (inputs, targets))


def test_wide_examples_do_not_shrink_the_sample_of_targets():
    data = np.broadcast_to(np.float32(0), (200, 2**15, 1)), np.arange(200)
    assert sorted(Source.from_arrays(data, data).training_targets()[0]) == list(range(200))
