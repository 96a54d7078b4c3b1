"""Mu-law companding (ITU-T G.711), which spends a sound's levels where the ear is keenest.

The functions take NumPy or JAX arrays, and return the same kind.

>>> encode(np.array([-1.05, -1.0, 0.0, 1.0, 1.05])).tolist()
[0, 0, 128, 255, 255]
"""

import math

import jax
import numpy as np
from jaxtyping import Array

RESOLUTION = 256

_LOUDEST = 2  # Beyond this, a sample is on another scale.


def compress[A: (Array, np.ndarray)](x: A, resolution: int = RESOLUTION) -> A:
    """From -1 to 1 onto itself, with `mu = resolution - 1`."""
    xp = x.__array_namespace__()
    return xp.sign(x) * xp.log1p((resolution - 1) * xp.abs(x)) / math.log(resolution)


def expand[A: (Array, np.ndarray)](y: A, resolution: int = RESOLUTION) -> A:
    xp = y.__array_namespace__()
    return xp.sign(y) * xp.expm1(xp.abs(y) * math.log(resolution)) / (resolution - 1)


def encode[A: (Array, np.ndarray)](x: A, resolution: int = RESOLUTION) -> A:
    """The nearest level. Silence is `resolution // 2`, and overshoot is clipped."""
    xp = x.__array_namespace__()
    if not isinstance(x, jax.core.Tracer) and not (peak := xp.abs(x).max(initial=0)) <= _LOUDEST:
        raise ValueError(
            f"mu-law takes samples from -1 to 1, not {peak}: divide 16-bit samples by 32768, and "
            "replace any NaN"
        )
    wide = x.astype(xp.result_type(x, np.float32))  # Half precision would miss the level.
    y = compress(xp.clip(wide, -1, 1), resolution)
    return xp.floor((y + 1) / 2 * (resolution - 1) + 0.5).astype(np.int32)


def decode[A: (Array, np.ndarray)](codes: A, resolution: int = RESOLUTION) -> A:
    """The value of a level. Halves give the edges between levels."""
    return expand(codes.astype(np.float32) * (2 / (resolution - 1)) - 1, resolution)
