"""What a data source gives to a model, and the sums in which a model reports back."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from tcnjax.arrays import PyTree


class Batch(NamedTuple):
    """Rows of a data set, as NumPy or JAX arrays. Every field leads with the batch axis.

    Attributes:
        inputs: `(batch, time, channels)`, or `(batch, time)` tokens.
        targets: One for each row, for each step, or for each of the last few steps. Giving fewer
            targets than inputs spares the model the steps that are not scored.
        weights: `(batch,)` or `(batch, scored steps)`. A target of weight zero does not count.
        mask: False on padding.
        reset: True where a new sequence starts within a row.
        conditioning: Ids, vectors or frames, or a tuple of them, as `models.Conditioner` takes.
    """

    inputs: PyTree
    targets: PyTree
    weights: PyTree
    mask: PyTree = None
    reset: PyTree = None
    conditioning: PyTree = None


class Total(NamedTuple):
    """A weighted mean that has not been divided yet, so that batches and devices can add up."""

    sum: Float[Array, ""]
    weight: Float[Array, ""]

    @classmethod
    def of(cls, values: Array, weights: Array) -> "Total":
        return cls(jnp.sum(jnp.where(weights > 0, values, 0) * weights), jnp.sum(weights))
