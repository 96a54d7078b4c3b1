"""Where the sequences within a row begin and end, given masks and resets."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from tcnjax.arrays import Ages, Flags, Values
from tcnjax.layers.limits import LONGEST_FIELD


def ages(
    shape: tuple[int, ...],
    mask: Flags | None,
    reset: Flags | None,
    previous: Int[Array, " batch"] | None = None,
) -> Ages:
    """How many steps of its own sequence lie before each step; -1 on padding.

    A sequence starts at a reset and after padding. `previous` is the age before the first step.
    """
    steps = jnp.arange(shape[1], dtype=jnp.int32)[None]
    starts = jnp.zeros(shape[:2], jnp.int32)
    if previous is not None:
        starts -= previous[:, None] + 1
    if mask is None and reset is None:
        return steps - starts
    if reset is not None:
        starts = jnp.where(reset, steps, starts)
    if mask is not None:
        starts = jnp.where(mask, starts, steps + 1)
    return steps - lax.cummax(starts, axis=1)


def newest_age(ages: Ages) -> Int[Array, " batch"]:
    """What a stream carries on. It stops counting, so that an endless one cannot overflow."""
    return jnp.minimum(ages[:, -1], LONGEST_FIELD)


def require_same_rows(age: Int[Array, " batch"], rows: int) -> None:
    if age.shape != (rows,):
        raise ValueError(
            f"the state is for {len(age)} rows but the chunk has {rows}: "
            "pass state=None to start a new stream"
        )


def zero_padding(x: Values, mask: Flags | None) -> Values:
    """Replaces padding before any arithmetic, as a product with zero would not remove a NaN."""
    if mask is None:
        return x
    return jnp.where(jnp.expand_dims(mask, range(mask.ndim, x.ndim)), x, jnp.zeros((), x.dtype))


def align_right(x: Values, mask: Flags) -> Values:
    """Rotates each row so that its last valid step comes last."""
    rows, steps = mask.shape
    trailing = jnp.argmax(mask[:, ::-1], axis=1)
    sources = (jnp.arange(steps)[None] - trailing[:, None]) % steps
    return jnp.asarray(x).at[jnp.arange(rows)[:, None], sources].get(unique_indices=True)
