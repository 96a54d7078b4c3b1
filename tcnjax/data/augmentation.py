"""Training examples that are changed at random each time that they are read."""

import dataclasses
import math

import numpy as np

from tcnjax.batch import Batch
from tcnjax.data.examples import Examples


@dataclasses.dataclass(frozen=True, eq=False)
class Distorted(Examples):
    """Square images, each under an affine map of its own.

    Attributes:
        strength: At 1, a shift has a deviation of one pixel, and a stretch or shear one of 6%.
        order: The pixel that each step shows.
    """

    images: Examples
    strength: float
    order: np.ndarray

    def __len__(self) -> int:
        return len(self.images)

    def take(self, indices: np.ndarray, rows: slice, rng: np.random.Generator | None) -> Batch:
        import scipy.ndimage  # Slow to import.

        batch = self.images.take(indices, rows, rng)
        if rng is None:
            return batch
        side = math.isqrt(len(self.order))
        noise = self.strength * rng.normal(size=(len(indices), 2, 3))[rows] * [[[0.06, 0.06, 1]]]
        middle = np.full(2, (side - 1) / 2)
        images = batch.inputs[:, np.argsort(self.order)].reshape(-1, side, side)
        for image, change in zip(images, noise, strict=True):
            matrix = np.eye(2) + change[:, :2]
            offset = middle - matrix @ middle + change[:, 2]
            image[:] = scipy.ndimage.affine_transform(
                image, matrix, offset, order=1, cval=image.min()
            )
        return batch._replace(inputs=images.reshape(len(images), -1, 1)[:, self.order])


@dataclasses.dataclass(frozen=True, eq=False)
class Transposed(Examples):
    """Piano rolls, half of them moved by up to `semitones` either way, never off the keyboard.

    The other half keeps teaching the keys that the corpus favours, which its test set favours too.
    """

    rolls: Examples
    semitones: int

    def __len__(self) -> int:
        return len(self.rolls)

    def take(self, indices: np.ndarray, rows: slice, rng: np.random.Generator | None) -> Batch:
        batch = self.rolls.take(indices, rows, rng)
        if rng is None:
            return batch
        shifts = rng.integers(-self.semitones, self.semitones + 1, len(indices))
        shifts = (shifts * rng.integers(2, size=len(indices)))[rows]
        played = batch.inputs.any(axis=1)
        shifts = shifts.clip(-played.argmax(axis=1), played[:, ::-1].argmax(axis=1))
        moved = np.stack(
            [np.roll(*pair, axis=1) for pair in zip(batch.inputs, shifts, strict=True)]
        )
        return batch._replace(inputs=moved, targets=moved)
