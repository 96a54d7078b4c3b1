"""TransE (Bordes et al., 2013): vectors such that `head + relation` lies near `tail`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from experiments.finance.graph import Graph

WIDTH = 16
_EPOCHS = 50
_STEPS_AN_EPOCH = 16
_MARGIN = 0.5


class TransE(NamedTuple):
    entities: Array
    relations: Array

    def distance(self, triples: Array) -> Array:
        heads, relations, tails = triples.T
        gap = self.entities[heads] + self.relations[relations] - self.entities[tails]
        return optax.safe_norm(gap, 1e-6, axis=1)


def embed(graph: Graph) -> TransE:
    """Learns to put each triple nearer, by a margin, than one with a random head or tail."""
    rng, size = np.random.default_rng(0), -(-len(graph.triples) // _STEPS_AN_EPOCH)
    true = rng.choice(graph.triples, (_EPOCHS * _STEPS_AN_EPOCH, size))
    ends = np.array([[True, False, False], [False, False, True]])
    replaced = rng.choice(ends, true.shape[:2])
    false = np.where(replaced, rng.integers(len(graph.entities), size=true.shape), true)
    sizes = len(graph.entities), len(graph.relations)
    start = TransE(*(rng.normal(0, WIDTH**-0.5, (n, WIDTH)) for n in sizes))  # type: ignore[arg-type]
    return _fit(start, true, false)


@jax.jit
def _fit(start: TransE, true: Array, false: Array) -> TransE:
    optimizer = optax.adam(optax.cosine_decay_schedule(0.03, len(true)))

    def loss(model: TransE, true: Array, false: Array) -> Array:
        return jax.nn.relu(_MARGIN + model.distance(true) - model.distance(false)).mean()

    def step(carry: tuple, batch: tuple[Array, Array]) -> tuple[tuple, None]:
        model, moments = carry
        updates, moments = optimizer.update(jax.grad(loss)(model, *batch), moments)
        entities, relations = optax.apply_updates(model, updates)
        # Or the margin could be met by moving everything apart.
        entities /= jnp.linalg.norm(entities, axis=1, keepdims=True)
        return (TransE(entities, relations), moments), None

    return jax.lax.scan(step, (start, optimizer.init(start)), (true, false))[0][0]
