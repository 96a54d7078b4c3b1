"""The small remainders of logarithms and log-gammas, which subtraction would lose in float32."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array

_SERIES_FROM = 4.0


def stirling_error(x: Array) -> Array:
    """`lgamma(x + 1)` less Stirling's `(x + 1/2) log(x) - x + log(2 pi) / 2`, for `x > 0`."""
    # Each branch sees only arguments that suit it, or its gradient could be NaN.
    is_small = x < _SERIES_FROM
    small, inverse = jnp.where(is_small, x, 1), 1 / jnp.where(is_small, _SERIES_FROM, x)
    stirling = (small + 0.5) * jnp.log(small) - small + math.log(2 * math.pi) / 2
    square = inverse * inverse
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))
    return jnp.where(is_small, jax.lax.lgamma(small + 1) - stirling, series)


def log_shortfall(ratio: Array, excess: Array) -> Array:
    """`ratio - 1 - log(ratio)`. The caller computes `excess = ratio - 1` without cancellation."""
    is_near = jnp.abs(excess) < 0.3
    near = jnp.where(is_near, excess, 0)
    v = near / (2 + near)  # log(ratio) is 2 artanh(v).
    square = v * v
    series = v * (near - 2 * square * (1 / 3 + square * (1 / 5 + square * (1 / 7 + square / 9))))
    return jnp.where(is_near, series, excess - jnp.log(ratio))
