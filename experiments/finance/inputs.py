"""Several sources as one sequence, and the encoder that takes it apart again.

A day is one row of numbers: its return, then a vector for each of its headlines.
"""

import dataclasses
from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.lib.stride_tricks import sliding_window_view

import tcnjax
from experiments.finance.market import WINDOW, Market, Split

_HIDDEN = 0.25


def daily_rows(market: Market, sources: Sequence[np.ndarray]) -> np.ndarray:
    """`sources` are `(days, ranks, channels)`. The training days alone set every scale."""
    train = market.days("train")

    def standardized(values: np.ndarray) -> np.ndarray:
        mean, deviation = values[train].mean(axis=(0, 1)), values[train].std(axis=(0, 1))
        return ((values - mean) / np.where(deviation > 1e-4, deviation, 1)).reshape(len(values), -1)

    parts = [market.returns[:, None, None]]
    if sources:
        parts.append(np.concatenate(sources, axis=2))
    return np.concatenate([standardized(part) for part in parts], axis=1, dtype=np.float32)


def taken_apart[Rows: (Array, np.ndarray)](rows: Rows, ranks: int) -> tuple[Rows, Rows]:
    """The returns, as `(..., 1)`, and the headlines, as `(..., ranks, channels)`."""
    return rows[..., :1], rows[..., 1:].reshape(*rows.shape[:-1], ranks, -1)


def windows_before(days: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each of some consecutive days, a view of the rows up to the day *before* it."""
    earlier = rows[days[0] - WINDOW : days[-1]]
    return sliding_window_view(earlier, WINDOW, axis=0).swapaxes(1, 2)


@dataclasses.dataclass(frozen=True, eq=False)
class Days(tcnjax.data.Arrays):
    """Hides a random quarter of the headlines from each training step.

    Or a model could call a fall from the lack of good news alone, and no headline would explain it.
    """

    ranks: int

    def take(
        self, indices: np.ndarray, rows: slice, rng: np.random.Generator | None
    ) -> tcnjax.Batch:
        batch = super().take(indices, rows, rng)
        if rng is None:
            return batch
        returns, headlines = taken_apart(batch.inputs, self.ranks)
        shown = rng.random((len(indices), WINDOW, self.ranks, 1))[rows] >= _HIDDEN
        left = (headlines * shown).reshape(len(returns), WINDOW, -1)
        return batch._replace(inputs=np.concatenate([returns, left], axis=2))


def source(market: Market, rows: np.ndarray) -> tcnjax.data.Source:
    """It has no test split, so the trainer cannot see one."""

    def examples(split: Split) -> Days:
        days = market.days(split)
        targets, weights = market.rose[days].astype(np.int32), np.ones(len(days), np.float32)
        everything = tcnjax.Batch(windows_before(days, rows), targets, weights)
        return Days(everything, ranks=market.headlines.shape[1])

    return tcnjax.data.Source(
        {"train": examples("train"), "validation": examples("validation")},
        head=tcnjax.heads.Categorical(2),
        readout="last",
        codec={"digest": tcnjax.data.digest(rows, market.rose)},
    )


@tcnjax.register("newsday")
class NewsDay(tcnjax.models.Encoder):
    """Scores each headline in a few ways, and puts the day's extremes beside its return.

    A mean would drown one telling headline in the other 24.
    """

    ranks: int
    features: int = 8

    @nn.compact
    def __call__(self, values: Array) -> Array:
        returns, headlines = taken_apart(values, self.ranks)
        quiet = nn.initializers.normal(0.01)  # Or the news would start out louder than the price.
        scores = nn.Dense(self.features, use_bias=False, kernel_init=quiet, name="score")(headlines)
        return jnp.concatenate([returns, scores.max(axis=2) + scores.min(axis=2)], axis=2)
