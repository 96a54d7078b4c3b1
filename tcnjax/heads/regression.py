"""Point predictions of real vectors."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from tcnjax.heads.base import Head, Prediction, require_targets
from tcnjax.heads.fitting import weighted_quantiles


class Mean(Prediction):
    """A point prediction, scored by its squared error averaged over channels."""

    mean: Array

    def point(self) -> Array:
        return self.mean

    def scores(self, targets: Array) -> dict[str, Array]:
        error = errors(self.mean, targets)["mse"]
        return {"loss": error, "mse": error}

    def rescaled(self, scale: ArrayLike, shift: ArrayLike = 0.0) -> "Mean":
        return Mean(self.mean * scale + shift)


class Median(Prediction):
    """A point prediction, scored by its absolute error averaged over channels."""

    median: Array

    def point(self) -> Array:
        return self.median

    def scores(self, targets: Array) -> dict[str, Array]:
        found = errors(self.median, targets)
        return {"loss": found["mae"], **found}

    def rescaled(self, scale: ArrayLike, shift: ArrayLike = 0.0) -> "Median":
        return Median(self.median * scale + shift)


class SquaredError(Head):
    """Predicts the mean of `size` real numbers."""

    @nn.compact
    def __call__(self, features: Array) -> Mean:
        return Mean(self.project(features))

    @nn.nowrap
    def constant(self, targets: np.ndarray, weights: np.ndarray) -> Mean:
        return Mean(jnp.asarray(np.average(targets, axis=0, weights=weights, keepdims=True)))


class AbsoluteError(Head):
    """Predicts the median of `size` real numbers."""

    @nn.compact
    def __call__(self, features: Array) -> Median:
        return Median(self.project(features))

    @nn.nowrap
    def constant(self, targets: np.ndarray, weights: np.ndarray) -> Median:
        return Median(weighted_quantiles(targets, weights, [0.5])[..., 0])


def errors(point: Array, targets: Array) -> dict[str, Array]:
    """The squared and the absolute error, averaged over channels."""
    require_targets(targets, point.shape)
    error = point - targets
    return {"mse": jnp.square(error).mean(axis=-1), "mae": jnp.abs(error).mean(axis=-1)}
