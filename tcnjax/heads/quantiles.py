"""Quantile regression by the pinball loss."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike

from tcnjax.heads.base import Head, Prediction, aligned
from tcnjax.heads.distribution import checked_levels
from tcnjax.heads.fitting import weighted_quantiles
from tcnjax.heads.regression import errors


class Fan(Prediction):
    """The quantiles at `levels`, along the last axis of `values`."""

    values: Array
    levels: tuple[float, ...] = struct.field(pytree_node=False)

    def point(self) -> Array:
        """The median, or the level nearest to it if all lie on one side."""
        return self._between(0.5)

    def scores(self, targets: Array) -> dict[str, Array]:
        """The loss is the pinball loss, averaged over levels and channels."""
        found = errors(self.point(), targets)
        excess = targets[..., None] - self.values
        pinball = excess * (aligned(self.levels, excess) - (excess < 0))
        return {"loss": pinball.mean(axis=(-2, -1)), **found}

    def quantile(self, levels: Sequence[float]) -> Array:
        """Linear between the predicted levels."""
        wanted, first, last = checked_levels(levels), self.levels[0], self.levels[-1]
        if wanted.min() < first - 1e-6 or wanted.max() > last + 1e-6:
            raise ValueError(
                f"the head predicts levels from {first} to {last}: add {levels} to its levels"
            )
        return jnp.stack([self._between(level) for level in wanted], axis=-1)

    def rescaled(self, scale: ArrayLike, shift: ArrayLike = 0.0) -> "Fan":
        scale, shift = (aligned(jnp.expand_dims(x, -1), self.values) for x in (scale, shift))
        return Fan(self.values * scale + shift, self.levels)

    def _between(self, level: float) -> Array:
        index, share = divmod(float(np.interp(level, self.levels, range(len(self.levels)))), 1)
        low = self.values[..., int(index)]
        if not share:
            return low
        high = self.values[..., int(index) + 1]
        return jnp.minimum(low + share * (high - low), high)


class Quantiles(Head):
    """Predicts the quantiles at `levels` of `size` real numbers. Sorting keeps them in order."""

    levels: tuple[float, ...] = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)

    def __post_init__(self) -> None:
        levels = checked_levels(self.levels)
        if (np.diff(levels) <= 0).any():
            raise ValueError(f"levels must rise, with none repeated: {self.levels}")
        object.__setattr__(self, "levels", tuple(levels.tolist()))
        super().__post_init__()

    @nn.compact
    def __call__(self, features: Array) -> Fan:
        (outputs,) = self.project_parts(features, 1, len(self.levels))
        # Starting apart, each output keeps to one level, and so has one function to learn.
        start = 2 * aligned(self.levels, outputs) - 1
        return Fan(jnp.sort(outputs + start, axis=-1), self.levels)

    @nn.nowrap
    def constant(self, targets: np.ndarray, weights: np.ndarray) -> Fan:
        return Fan(weighted_quantiles(targets, weights, self.levels), self.levels)
