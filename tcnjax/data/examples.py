"""Sets of examples that can be read in any order, one global batch at a time."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from tcnjax.batch import Batch
from tcnjax.layers.limits import require_up_to

MAX_WINDOW = 10**7
_BUCKET_QUANTILES = (0.3, 0.6, 0.85, 0.97, 1.0)


class Examples:
    """One split of a data set. Subclass it to read examples from anywhere."""

    def __len__(self) -> int:
        raise NotImplementedError

    def take(self, indices: np.ndarray, rows: slice, rng: np.random.Generator | None) -> Batch:
        """The examples `indices[rows]`, as NumPy arrays.

        `indices` is the whole global batch, so that all hosts can agree on a padded length and on
        any random choice: draw from `rng` for all of it, then keep `rows`. There is no `rng` in
        evaluation.
        """
        raise NotImplementedError


@dataclasses.dataclass(frozen=True, eq=False)
class Arrays(Examples):
    """Examples of one length, held as one large batch."""

    everything: Batch

    def __len__(self) -> int:
        return len(self.everything.inputs)

    def take(self, indices: np.ndarray, rows: slice, rng: np.random.Generator | None) -> Batch:
        chosen = indices[rows]
        return jax.tree.map(lambda array: array[chosen], self.everything)


@dataclasses.dataclass(frozen=True, eq=False)
class Sequences(Examples):
    """Sequences of different lengths, each its own target.

    Attributes:
        buckets: The lengths that a batch may be padded to, which bounds the number of compilations.
        unscored: How many steps at the start of each sequence are given but not predicted.
    """

    sequences: Sequence[np.ndarray]
    buckets: Sequence[int]
    unscored: int = 0

    def __len__(self) -> int:
        return len(self.sequences)

    def take(self, indices: np.ndarray, rows: slice, rng: np.random.Generator | None) -> Batch:
        lengths = np.array([len(self.sequences[i]) for i in indices])
        steps = np.arange(min(b for b in self.buckets if b >= lengths.max()))
        mask = steps < lengths[rows, None]
        values = padded(np.concatenate([self.sequences[i] for i in indices[rows]]), mask)
        return Batch(values, values, (mask & (steps >= self.unscored)).astype(np.float32), mask)


def padded(joined: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Rows that lay end to end, side by side, with zeros where `valid` is False."""
    rows = np.zeros(valid.shape + joined.shape[1:], joined.dtype)
    rows[valid] = joined
    return rows


def length_buckets(sequences: Sequence[np.ndarray]) -> list[int]:
    """At most five lengths to pad to, placed where the sequences are."""
    lengths = [len(sequence) for sequence in sequences]
    return np.unique(np.quantile(lengths, _BUCKET_QUANTILES, method="higher")).astype(int).tolist()


@dataclasses.dataclass(frozen=True, eq=False)
class Windows(Examples):
    """Windows of `length` over one long sequence, of which the first `context` are not scored.

    Training windows start at random. Evaluation scores every value exactly once.
    """

    values: np.ndarray
    length: int
    context: int = 0

    def __len__(self) -> int:
        return -(-len(self.values) // (self.length - self.context))

    def take(self, indices: np.ndarray, rows: slice, rng: np.random.Generator | None) -> Batch:
        stride, room = self.length - self.context, len(self.values) - self.length
        whole = rng is not None and room >= 0
        starts = indices * stride - self.context
        if rng is not None and whole:
            starts = ((indices + rng.random(len(indices))) / len(self) * (room + 1)).astype(int)
        places = starts[rows, None] + np.arange(self.length)
        values = self.values[places.clip(0, len(self.values) - 1)]
        valid = (places >= 0) & (places < len(self.values))
        scored = slice(self.context, None)
        # Only the start needs a mask: padding at the end reaches no scored step.
        mask = None if whole else places >= 0
        return Batch(values, values[:, scored], valid[:, scored].astype(np.float32), mask)


def require_window(length: int, context: int) -> None:
    require_up_to(MAX_WINDOW, length=length)
    if not 0 <= context < length:
        raise ValueError(f"context must be from 0 to {length - 1}, not {context}")
