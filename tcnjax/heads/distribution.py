"""What the distributions over real vectors share."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
from jaxtyping import Array, ArrayLike

from tcnjax.heads.base import Prediction, require_targets
from tcnjax.heads.regression import errors


class Distribution(Prediction):
    """Independent channels along the last axis. Subclasses also have the attribute `mean`."""

    def channel_log_prob(self, targets: Array) -> Array:
        """The log-density or log-probability of each channel."""
        raise NotImplementedError

    def log_prob(self, targets: Array) -> Array:
        """In nats, summed over the channels."""
        require_targets(targets, jax.eval_shape(self.point).shape)
        return self.channel_log_prob(targets).sum(axis=-1)

    def scores(self, targets: Array) -> dict[str, Array]:
        nll = -self.log_prob(targets)
        return {"loss": nll, "nll": nll, **errors(self.point(), targets)}


def positive(outputs: ArrayLike, floor: float = 1e-6) -> Array:
    """Softplus, which cannot overflow, above a floor that keeps its reciprocal finite."""
    return jax.nn.softplus(outputs) + floor


def checked_levels(levels: Sequence[float]) -> np.ndarray:
    found = np.asarray(levels, float)
    if found.ndim != 1 or not found.size or not ((found > 0) & (found < 1)).all():
        raise ValueError(f"levels must be a list of numbers between 0 and 1, not {levels!r}")
    return found


def quantiles_on_host(invert: Callable, levels: Sequence[float], *parameters: Array) -> Array:
    """`invert(levels, *parameters)` in float64, for the inverses that only SciPy has."""
    wanted, first = checked_levels(levels), parameters[0]
    result = jax.ShapeDtypeStruct((*first.shape, len(wanted)), first.dtype)

    def call(*arrays: Array) -> np.ndarray:
        wide = (np.asarray(array, float)[..., None] for array in arrays)
        return invert(wanted, *wide).astype(first.dtype)

    arrays = jax.lax.stop_gradient(parameters)
    return jax.pure_callback(call, result, *arrays, vmap_method="broadcast_all")
