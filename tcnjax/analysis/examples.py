"""Across examples: how large each one's gradient is, and how far they agree."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import xarray as xr
from jax.flatten_util import ravel_pytree
from jax.tree_util import Partial
from jaxtyping import Array

from tcnjax.analysis import chunks, norms
from tcnjax.analysis.chunks import Loss
from tcnjax.arrays import PyTree

_NUMBERS_AT_ONCE = 2**24
_STEPS_IN_CACHE = 2**8


def example_gradient_norms(loss: Loss, params: PyTree, batch: PyTree) -> xr.DataArray:
    """The norm of the gradient of each row's own loss. Rows of weight zero are left out."""
    loss = chunks.as_argument(loss)
    size, kept = _rows_at_once(loss, params, batch), np.flatnonzero(chunks.counted(batch))
    values, underflow = norms.in_full_range(
        lambda start: chunks.to_host(_norms(loss, params, batch, start, size=size))[kept]
    )
    coords = {"example": kept, "underflow": ("example", underflow)}
    return xr.DataArray(values, coords, "example", "norm")


def gradient_noise(loss: Loss, params: PyTree, batch: PyTree) -> xr.Dataset:
    """How the gradients of the rows' own losses differ. Each row counts the same.

    Returns:
        Each example's `norm`, and its `cosine` with the mean gradient; their `alignment`, the mean
        cosine of two different examples; and the simple `noise_scale` of McCandlish et al. (2018),
        the summed variance over the square of the true gradient. That is infinite if the batch is
        too small to tell the true gradient from zero.
    """
    loss = chunks.as_argument(loss)
    size, kept = _rows_at_once(loss, params, batch), np.flatnonzero(chunks.counted(batch))
    if (count := len(kept)) < 2:
        raise ValueError(f"comparing examples takes two or more that have weight, not {count}")
    compare = partial(_compare, loss, params, batch, size=size)
    # The first pass finds the summed gradient, and the second holds each example against it.
    (total, _), _ = compare(np.zeros(optax.tree.size(params), np.float32))
    sums, by_row = compare(chunks.to_host(total).astype(np.float32))
    lengths, projections = (chunks.to_host(values)[kept] for values in by_row)
    summed, summed_units = (np.linalg.norm(chunks.to_host(vector)) for vector in sums)
    moving, squares = np.count_nonzero(lengths), np.sum(lengths**2)
    variance = max(squares - summed**2 / count, 0) / (count - 1)
    true_square = (summed**2 - squares) / (count * (count - 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        found = {
            "norm": ("example", lengths),
            "cosine": ("example", np.where(lengths > 0, projections / summed, np.nan)),
            "alignment": (summed_units**2 - moving) / (moving * (moving - 1)),
            "noise_scale": variance / np.maximum(true_square, 0),
        }
    return xr.Dataset(found, {"example": kept})


def _rows_at_once(loss: Partial, params: PyTree, batch: PyTree) -> int:
    chunks.require_single_rows(batch, loss, params)
    most = max(_NUMBERS_AT_ONCE // optax.tree.size(params), 1)
    if jax.default_backend() == "cpu":
        most = min(most, max(_STEPS_IN_CACHE // chunks.require_rows(batch)[1], 1))
    return chunks.rows_at_once(batch, loss, params, most=most)


def _each_gradient(loss: Loss, params: PyTree, rows: PyTree, start: Array | float) -> Array:
    """Of shape `(rows, parameters)`."""

    def of_row(row: PyTree) -> Array:
        batch = jax.tree.map(lambda array: array[None], row)
        return ravel_pytree(jax.grad(lambda params: start * loss(params, batch))(params))[0]

    return jax.vmap(of_row)(rows)


@chunks.compiled("size")
def _norms(loss: Loss, params: PyTree, batch: PyTree, start: Array, size: int) -> Array:
    each = partial(_each_gradient, loss, params, start=start)
    return chunks.map_rows(lambda rows: norms.norm(each(rows), 1), batch, size)


@chunks.compiled("size", once=True)
def _compare(loss: Loss, params: PyTree, batch: PyTree, other: Array, size: int) -> PyTree:
    """The sums of the gradients and of their unit vectors; each norm, and `other` along each."""

    def of_chunk(chunk: tuple[PyTree, Array]) -> tuple[PyTree, PyTree]:
        gradients = jnp.where(chunk[1][:, None] > 0, _each_gradient(loss, params, chunk[0], 1.0), 0)
        lengths = norms.norm(gradients, 1)
        units = jnp.where(lengths[:, None] > 0, gradients / lengths[:, None], 0)
        return (gradients.sum(axis=0), units.sum(axis=0)), (lengths, units @ other)

    zeros = jnp.zeros_like(other)
    return chunks.add_up(of_chunk, (batch, chunks.shares(batch)), size, (zeros, zeros))
