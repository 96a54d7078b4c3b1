"""Regression as classification over even bins."""

from collections.abc import Callable, Sequence
from typing import Literal, get_args

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike

from tcnjax.arrays import AnyArray, require_positive
from tcnjax.heads.base import Head, Sampling, aligned
from tcnjax.heads.categorical import Classes
from tcnjax.heads.distribution import Distribution, checked_levels

Estimate = Literal["mean", "mode"]


class Histogram(Distribution):
    """Bins of one `width` from `low` up, along the last axis of `logits`.

    A bin stands for its centre, and the end bins also take the targets beyond them.
    """

    logits: Array
    low: Array
    width: Array
    estimate: Estimate = struct.field(pytree_node=False, default="mean")

    @property
    def mean(self) -> Array:
        bins = aligned(np.arange(self.logits.shape[-1]), self.logits)
        return self._centre((jax.nn.softmax(self.logits) * bins).sum(axis=-1))

    @property
    def mode(self) -> Array:
        """The centre of the likeliest bin."""
        return self._centre(Classes(self.logits).point())

    def point(self) -> Array:
        return self.mean if self.estimate == "mean" else self.mode

    def channel_log_prob(self, targets: Array) -> Array:
        """The probability of the target's bin, which is not a density."""
        bins = _bin(targets, self.low, self.width, self.logits.shape[-1])
        return jnp.where(jnp.isnan(targets), jnp.nan, Classes(self.logits).log_prob(bins))

    def sample(self, noise: Array, sampling: Sampling) -> Array:
        return self._centre(Classes(self.logits).sample(noise, sampling))

    def quantile(self, levels: Sequence[float]) -> Array:
        """Spreads each bin's probability evenly over its width."""
        mass = jax.nn.softmax(self.logits)[..., None, :]
        left = aligned(checked_levels(levels)[:, None], mass) - (jnp.cumsum(mass, axis=-1) - mass)
        filled = jnp.clip(left / jnp.maximum(mass, 1e-30), 0, 1).sum(axis=-1)
        return self.low[..., None] + self.width[..., None] * filled

    def rescaled(self, scale: ArrayLike, shift: ArrayLike = 0.0) -> "Histogram":
        return self.replace(low=self.low * scale + shift, width=self.width * scale)

    def _centre(self, bins: Array) -> Array:
        return self.low + (bins + 0.5) * self.width


class Binned(Head):
    """Predicts in which of `bins` even bins each of `size` real numbers falls.

    Attributes:
        low: Where the first bin starts: one number, or one for each channel. By default, at the
            smallest training target.
        high: Where the last bin ends, likewise.
        estimate: The point prediction: the weighted mean, or the centre of the likeliest bin.
    """

    bins: int = 64
    low: float | tuple[float, ...] | None = None
    high: float | tuple[float, ...] | None = None
    estimate: Estimate = "mean"

    def __post_init__(self) -> None:
        require_positive(bins=self.bins)
        if self.estimate not in get_args(Estimate):
            raise ValueError(f"estimate is one of {get_args(Estimate)}, not {self.estimate!r}")
        for name in ("low", "high"):
            if (end := getattr(self, name)) is None:
                continue
            if np.ndim(end):
                object.__setattr__(self, name, tuple(map(float, end)))
            if not np.isfinite(end).all() or (self.size and np.size(end) not in (1, self.size)):
                raise ValueError(f"{name} must be one finite number, or one a channel, not {end}")
        if not (self.low is None or self.high is None or np.less(self.low, self.high).all()):
            raise ValueError(f"low must be below high, not {self.low} and {self.high}")
        super().__post_init__()

    @nn.compact
    def __call__(self, features: Array) -> Histogram:
        return self._histogram(*self.project_parts(features, 1, self.bins))

    @nn.nowrap
    def fitted(self, targets: Callable[[], np.ndarray]) -> "Binned":
        if self.low is not None and self.high is not None:
            return self
        values = targets().astype(float)
        low, high = values.min(axis=0), values.max(axis=0)
        # A channel that never changes still needs bins of some width.
        margin = np.where(low == high, np.maximum(np.abs(low), 1) / 2, 0)
        return self.clone(
            low=tuple(low - margin) if self.low is None else self.low,
            high=tuple(high + margin) if self.high is None else self.high,
        )

    @nn.nowrap
    def constant(self, targets: np.ndarray, weights: np.ndarray) -> Histogram:
        bins = np.asarray(_bin(targets, *self._grid(), self.bins))
        counts = np.stack([np.bincount(channel, weights, self.bins) for channel in bins.T])
        return self._histogram(jnp.log(counts[None] + 0.5))

    @nn.nowrap
    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        if self.low is None or self.high is None:
            raise ValueError("the bins have no range: give low and high, or call fitted first")
        return np.asarray(self.low), np.subtract(self.high, self.low) / self.bins

    @nn.nowrap
    def _histogram(self, logits: Array) -> Histogram:
        low, width = (jnp.full(logits.shape[:-1], x, logits.dtype) for x in self._grid())
        return Histogram(logits, low, width, self.estimate)


def _bin(values: AnyArray, low: AnyArray, width: AnyArray, bins: int) -> Array:
    return jnp.clip((values - low) / width, 0, bins - 1).astype(int)
