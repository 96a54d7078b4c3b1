"""Through depth: the sizes of each layer's parameters, of their gradient and of their update."""

import functools
import re
from collections.abc import Callable

import jax
import numpy as np
import xarray as xr
from jaxtyping import Array

from tcnjax.analysis import chunks, norms
from tcnjax.analysis.chunks import Loss
from tcnjax.arrays import PyTree

_PARTS = ("gain", "direction")


def parameter_norms(
    loss: Loss, params: PyTree, batch: PyTree, update: Callable[[PyTree], PyTree] | None = None
) -> xr.Dataset:
    """For each module that has parameters, in the coordinates of `params`.

    Args:
        update: From a gradient to the change that an optimizer would make.

    Returns:
        The norms of its `parameters`, `gradient` and `update`; and `gain_gradient` and
        `direction_gradient`, which are NaN for a module without weight normalization.
    """
    loss = chunks.as_argument(loss)
    size = chunks.rows_for_loss(loss, params, batch)
    gradient_at = functools.cache(lambda start: _gradient(loss, params, batch, start, size=size))
    owners, names = np.array([_split(path) for path, _ in jax.tree.leaves_with_path(params)]).T
    layers = sorted(set(owners), key=_numbers_in_order)

    def by_layer(by_leaf: np.ndarray, part: str | None = None) -> tuple[str, list[float]]:
        wanted = part is None or names == part
        chosen = (by_leaf[(owners == layer) & wanted] for layer in layers)
        return "layer", [np.linalg.norm(leaves) if len(leaves) else np.nan for leaves in chosen]

    gradients, underflow = norms.in_full_range(lambda start: _leaf_norms(gradient_at(start)))
    found = {"parameters": by_layer(_leaf_norms(params)), "gradient": by_layer(gradients)}
    found |= {f"{part}_gradient": by_layer(gradients, part) for part in _PARTS}
    if update is not None:
        found["update"] = by_layer(
            _leaf_norms(_apply(chunks.as_argument(update), gradient_at(1.0)))
        )
    lost = np.logical_and(by_layer(underflow)[1], np.equal(found["gradient"][1], 0))
    return xr.Dataset(found, {"layer": layers, "underflow": ("layer", lost)})


@chunks.compiled("size", once=True)
def _gradient(loss: Loss, params: PyTree, batch: PyTree, start: Array, size: int) -> PyTree:
    gradient = jax.grad(lambda params, rows: start * loss(params, rows))
    return chunks.mean_of(functools.partial(gradient, params), batch, size, params)


@chunks.compiled(once=True)
def _apply(update: Callable[[PyTree], PyTree], gradient: PyTree) -> PyTree:
    return update(gradient)


def _leaf_norms(tree: PyTree) -> np.ndarray:
    return np.array([np.linalg.norm(chunks.to_host(leaf)) for leaf in jax.tree.leaves(tree)])


def _split(keys: jax.tree_util.KeyPath) -> tuple[str, str]:
    """The module that owns an array, and the array's own name."""
    path = [jax.tree_util.keystr((key,), simple=True) for key in keys] or [""]
    module = path[:-2] if path[-1] in _PARTS else path[:-1]
    module = module[1:] if module[:1] == ["params"] else module
    return "/".join(module or path[-1:]), path[-1]


def _numbers_in_order(name: str) -> str:
    """So that `dilated_10` follows `dilated_9`."""
    return re.sub(r"\d+", lambda number: number[0].zfill(9), name)
