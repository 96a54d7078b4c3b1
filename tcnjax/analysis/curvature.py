"""The loss's Hessian, from its products with vectors."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
import optax
import xarray as xr
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from tcnjax.analysis import chunks, eigen
from tcnjax.analysis.chunks import Loss
from tcnjax.arrays import PyTree


def hessian_eigenvalues(loss: Loss, params: PyTree, batch: PyTree, count: int = 3) -> xr.DataArray:
    """The largest, to about a thousandth. It keeps some `2 * count + 12` copies of `params`."""
    values = eigen.largest(_hessian(loss, params, batch), optax.tree.size(params), count)
    return xr.DataArray(values, {"rank": np.arange(1, count + 1)}, name="eigenvalue")


def hessian_trace(
    loss: Loss, params: PyTree, batch: PyTree, samples: int = 32, seed: int = 0
) -> xr.Dataset:
    """Hutchinson's estimate of the `trace` from random vectors, and its standard `error`."""
    if samples < 2:
        raise ValueError(f"an error takes two or more samples, not {samples}")
    hessian, rng = _hessian(loss, params, batch), np.random.default_rng(seed)
    signs = (rng.choice(np.float32([-1, 1]), optax.tree.size(params)) for _ in range(samples))
    draws = [vector @ chunks.to_host(hessian(vector)) for vector in signs]
    return xr.Dataset({"trace": np.mean(draws), "error": np.std(draws, ddof=1) / samples**0.5})


def _hessian(loss: Loss, params: PyTree, batch: PyTree) -> Callable[[np.ndarray], Array]:
    loss = chunks.as_argument(loss)
    size = chunks.rows_for_loss(loss, params, batch)
    return partial(_product, loss, *jax.device_put((params, batch)), size=size)


@chunks.compiled("size")
def _product(loss: Loss, params: PyTree, batch: PyTree, vector: Array, size: int) -> Array:
    flat, unravel = ravel_pytree(params)
    direction = unravel(vector.astype(flat.dtype))

    def of_chunk(rows: PyTree) -> PyTree:
        return jax.jvp(lambda params: jax.grad(loss)(params, rows), (params,), (direction,))[1]

    return ravel_pytree(chunks.mean_of(of_chunk, batch, size, params))[0]
