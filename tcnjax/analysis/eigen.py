"""The largest eigenvalues of a symmetric matrix that is known only by its products."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Array
from scipy.sparse.linalg import LinearOperator, eigsh

from tcnjax.analysis.chunks import to_host
from tcnjax.layers.limits import require_up_to

_TOLERANCE = 1e-3
_MOST_VALUES = 2**10


def largest(product: Callable[[np.ndarray], Array], size: int, count: int) -> np.ndarray:
    """By ARPACK's Lanczos method, largest first, and NaN for any past the matrix's `size`."""
    require_up_to(_MOST_VALUES, count=count)

    def multiply(vector: np.ndarray) -> np.ndarray:
        return to_host(product(vector.ravel().astype(np.float32)))

    start = np.random.default_rng(0).standard_normal(size)
    scale = np.linalg.norm(multiply(start)) / np.linalg.norm(start)
    if size <= count + 1:  # Too small for Lanczos.
        values = np.linalg.eigvalsh(np.stack([multiply(column) for column in np.eye(size)]))
    elif 0 < scale < np.inf:
        # Scaled, as ARPACK's tolerance stops being relative near zero.
        matrix = LinearOperator((size, size), lambda v: multiply(v) / scale, dtype=np.float32)
        options = {"ncv": min(2 * count + 8, size), "tol": _TOLERANCE, "v0": start}
        values = scale * eigsh(matrix, count, which="LA", return_eigenvectors=False, **options)
    else:
        values = np.full(count, scale)
    return np.concatenate([np.sort(values)[::-1], np.full(count, np.nan)])[:count]
