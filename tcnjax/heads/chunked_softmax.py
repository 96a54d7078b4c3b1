"""An exact softmax that never holds the logits of more than one chunk of classes."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def class_logits(
    features: Float[Array, "*positions width"],
    table: Float[Array, "classes width"],
    bias: Float[Array, " classes"],
) -> Float[Array, "*positions classes"]:
    """The product is in the type of its factors, and the result in float32 or better."""
    products = jnp.einsum("...w,cw->...c", features, table)
    wide = jnp.promote_types(products.dtype, jnp.float32)
    return products.astype(wide) + jnp.array(bias, wide, ndmin=products.ndim)


def score_in_chunks(
    features: Float[Array, "*positions width"],
    table: Float[Array, "classes width"],
    bias: Float[Array, " classes"],
    tokens: Array,
    chunk: int,
) -> tuple[Array, Array]:
    """The log probability of each token, and the likeliest class at each position.

    The gradient computes each chunk's logits again, which costs a fourth product beside three.
    """
    count = -(-len(table) // chunk)
    size = -(-len(table) // count)
    spare = count * size - len(table)
    tables = jnp.pad(table, [(0, spare), (0, 0)]).reshape(count, size, -1)
    biases = jnp.pad(bias, (0, spare), constant_values=-jnp.inf).reshape(count, size)
    # Widened outside the loop, so that the chunks' gradients do not add up in bfloat16.
    wide = features.astype(jnp.promote_types(features.dtype, jnp.float32))

    @jax.checkpoint
    def score(part: tuple[Array, Array, Array]) -> tuple[Array, ...]:
        table, bias, first = part
        logits = class_logits(wide.astype(features.dtype), table, bias)
        chosen = jnp.where(jax.nn.one_hot(tokens - first, size, dtype=bool), logits, 0).sum(-1)
        return chosen, jax.nn.logsumexp(logits, -1), logits.max(-1), first + logits.argmax(-1)

    chosen, masses, peaks, leaders = jax.lax.map(score, (tables, biases, size * jnp.arange(count)))
    best = jnp.take_along_axis(leaders, peaks.argmax(axis=0, keepdims=True), axis=0)[0]
    return chosen.sum(axis=0) - jax.nn.logsumexp(masses, axis=0), best
