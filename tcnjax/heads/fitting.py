"""Summaries of training targets, from which heads make their constant baselines."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from tcnjax.arrays import PyTree
from tcnjax.heads.base import Prediction

_POINTS = 1024
_STEPS = 200


def weighted_quantiles(
    targets: np.ndarray, weights: np.ndarray, levels: Sequence[float] | np.ndarray
) -> Array:
    """Of each channel, with shape `(1, channels, levels)`."""
    found = np.quantile(targets, levels, axis=0, weights=weights, method="inverted_cdf")
    return jnp.asarray(found.T[None], float)


def moments(targets: np.ndarray, weights: np.ndarray) -> tuple[Array, Array]:
    """The mean and the deviation, never zero, of each channel, with shape `(1, channels)`."""
    mean = np.average(targets.astype(float), axis=0, weights=weights, keepdims=True)
    variance = np.average(np.square(targets - mean), axis=0, weights=weights, keepdims=True)
    return jnp.asarray(mean), jnp.asarray(np.maximum(np.sqrt(variance), 1e-6))


def representatives(targets: np.ndarray, weights: np.ndarray) -> Array:
    """A fixed number of equally weighted targets that are distributed as each channel is."""
    return weighted_quantiles(targets, weights, (np.arange(_POINTS) + 0.5) / _POINTS)[0].T


def best_constant[P: Prediction](
    build: Callable[..., P], start: tuple[Array, ...], targets: Array
) -> P:
    """Minimizes the loss of `build(*parameters)`, where no formula gives the minimum."""
    optimizer = optax.adam(optax.cosine_decay_schedule(0.2, _STEPS), b2=0.9)

    def loss(parameters: PyTree) -> Array:
        repeated = jax.tree.map(lambda x: jnp.repeat(x, len(targets), axis=0), build(*parameters))
        return repeated.scores(targets)["loss"].mean()

    def step(_: int, carry: PyTree) -> PyTree:
        parameters, state = carry
        updates, state = optimizer.update(jax.grad(loss)(parameters), state)
        return optax.apply_updates(parameters, updates), state

    @jax.jit
    def fit(start: PyTree) -> P:
        return build(*jax.lax.fori_loop(0, _STEPS, step, (start, optimizer.init(start)))[0])

    return fit(start)
