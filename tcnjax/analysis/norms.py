"""Norms of gradients that may be too small, or too large, for float32."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

_BOOST = 2.0**96
_NEAR_FLOOR = 2.0**-90


def norm(array: Array, kept: int = 0) -> Array:
    """Over all axes after the first `kept`. It rescales first, as 1e-20 has no square."""
    flat = array.reshape(*array.shape[:kept], -1).astype(jnp.promote_types(array.dtype, "float32"))
    largest = jnp.abs(flat).max(axis=-1)
    scaled = jnp.linalg.norm(flat / largest[..., None], axis=-1) * largest
    # A compiled maximum may skip a NaN, which a sum never does.
    return jnp.where((largest > 0) & (largest < jnp.inf), scaled, jnp.abs(flat).sum(axis=-1))


def in_full_range(norms_at: Callable[[float], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The norms at 1, from about 1e-66 to 1e66, and a flag on each zero that a path leads to.

    Args:
        norms_at: Norms from a backward pass that starts at the given number, in place of 1.
    """
    norms = norms_at(1.0)
    if not norms.any() or ((norms > 0) & (norms < _NEAR_FLOOR)).any():
        boosted = norms_at(_BOOST)
        norms = np.where(np.isfinite(boosted), boosted / _BOOST, norms)
    if not np.isfinite(norms).all():
        norms = np.where(np.isfinite(norms), norms, norms_at(1 / _BOOST) * _BOOST)
    flags = norms == 0
    if flags.any():  # NaN survives any product, so it arrives wherever the gradient would.
        flags &= np.isnan(norms_at(np.nan))
    return norms, flags
