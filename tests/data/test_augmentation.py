import numpy as np
import pytest

from tcnjax import Batch
from tcnjax.data import Arrays, Sequences
from tcnjax.data.augmentation import Distorted, Transposed

ROWS = np.arange(400)


def blobs(order):
    y, x = np.mgrid[:28, :28] - 13.5
    image = np.exp(-(x**2 + y**2) / 8, dtype=np.float32).ravel()[order]
    inputs = np.tile(image[None, :, None], (len(ROWS), 1, 1))
    return Distorted(Arrays(Batch(inputs, ROWS, np.ones(len(ROWS)))), 1.5, order)


def rolls():
    roll = np.zeros((3, 88), np.float32)
    roll[[0, 1, 2], [2, 40, 50]] = 1
    return Transposed(Sequences([roll] * len(ROWS), [4]), 5)


def take(examples, rows=slice(None)):
    return examples.take(ROWS, rows, np.random.default_rng(0))


def test_images_move_by_the_stated_deviation_before_they_are_permuted():
    order = np.random.default_rng(0).permutation(784)
    plain, permuted = take(blobs(np.arange(784))).inputs, take(blobs(order)).inputs
    np.testing.assert_array_equal(permuted, plain[:, order])
    by_row = plain.reshape(-1, 28, 28).sum(axis=2)
    centres = by_row @ np.arange(28) / by_row.sum(axis=1)
    assert (centres.mean(), centres.std()) == pytest.approx((13.5, 1.5), abs=0.2)


def test_a_piece_keeps_its_intervals_and_stays_on_the_keyboard():
    batch = take(rolls())
    notes = batch.targets[:, :3].argmax(axis=2)
    assert set(notes[:, 0] - 2) == set(range(-2, 6))
    assert (notes[:, 0] == 2).mean() == pytest.approx(0.5 + 0.5 / 11, abs=0.06)
    assert (np.diff(notes) == [38, 10]).all()
    np.testing.assert_array_equal(batch.inputs, batch.targets)


@pytest.mark.parametrize("examples", [blobs(np.arange(784)), rolls()])
def test_a_host_gets_its_rows_of_the_same_batch_and_the_originals_stay(examples):
    before = examples.take(ROWS, slice(None), None).inputs.copy()
    np.testing.assert_array_equal(take(examples, slice(7, 9)).inputs, take(examples).inputs[7:9])
    assert (before == before[:1]).all()
    np.testing.assert_array_equal(examples.take(ROWS, slice(None), None).inputs, before)
