"""From the arguments of a body's call to the checked inputs and timeline that its layers read."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from tcnjax.arrays import (
    Conditioning,
    Features,
    Flags,
    require_features,
    require_flags,
    require_positive,
)
from tcnjax.layers import sequences
from tcnjax.layers.dropout import row_seeds
from tcnjax.layers.timeline import Timeline


def begin(
    x: Features, mask: Flags | None, reset: Flags | None, conditioning: Conditioning | None
) -> tuple[Features, Timeline]:
    """Zeroes the padding. The timeline has ages only if there are flags."""
    require_features(x)
    require_flags(x, mask=mask, reset=reset)
    if conditioning is not None:
        if conditioning.shape[:-1] not in (x.shape[:1], x.shape[:2]):
            raise ValueError(
                f"conditioning of shape {conditioning.shape} does not fit inputs of shape "
                f"{x.shape}: give (batch, channels) or (batch, time, channels)"
            )
        conditioning = jnp.asarray(conditioning)
        is_global = conditioning.ndim == 2
        conditioning = (
            conditioning[:, None] if is_global else sequences.zero_padding(conditioning, mask)
        )
    ages = None if mask is None and reset is None else sequences.ages(x.shape, mask, reset)
    return sequences.zero_padding(jnp.asarray(x), mask), Timeline(conditioning, ages)


def begin_whole(
    body: nn.Module,
    x: Features,
    mask: Flags | None,
    reset: Flags | None,
    conditioning: Conditioning | None,
    last: int | None,
    train: bool,
    row_keys: Array | None,
) -> tuple[Features, Timeline]:
    """`begin` for `Body.__call__`, which may also drop out and ask for just the `last` steps."""
    x, timeline = begin(x, mask, reset, conditioning)
    if train:
        timeline = timeline.replace(train=True, row_seeds=row_seeds(body, x.shape[0], row_keys))
    return (x, timeline) if last is None else _end_together(x, timeline, mask, last)


def _end_together(
    x: Features, timeline: Timeline, mask: Flags | None, last: int
) -> tuple[Features, Timeline]:
    """Moves every row's last valid step to the end, so that the `last` steps are one slice."""
    require_positive(last=last)
    if isinstance(x.shape[1], int) and last > x.shape[1]:
        raise ValueError(f"last={last} asks for more than the {x.shape[1]} steps given")
    if mask is None:
        return x, timeline

    def align(array: Array) -> Array:
        return array if array.shape[1] == 1 else sequences.align_right(array, mask)

    x, conditioning, ages = jax.tree.map(align, (x, timeline.conditioning, timeline.ages))
    return x, timeline.replace(conditioning=conditioning, ages=ages)
