"""Dropout whose mask is a function of the row's seed, the layer, the step and the channel."""

from typing import Literal, get_args

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tcnjax.arrays import Features
from tcnjax.layers.timeline import Timeline

DropoutKind = Literal["channel", "element"]


class Dropout(nn.Module):
    """In training, zeroes whole channels of a row, or single elements, and scales up the rest.

    A row's mask does not depend on the rows beside it or on which steps are computed, so
    sharding, micro-batches and `last=n` leave the result as it is.
    """

    rate: float
    kind: DropoutKind = "channel"

    def __post_init__(self) -> None:
        require_dropout(self.rate, self.kind)
        super().__post_init__()

    def __call__(self, x: Features, timeline: Timeline) -> Features:
        if not timeline.train or self.rate == 0:
            return x
        if timeline.row_seeds is None:
            raise ValueError('training with dropout needs a key: pass rngs={"dropout": key}')
        layer = np.random.default_rng(list("/".join(self.path).encode()))
        salt, *factors = layer.integers(2**32, size=1 + x.shape[2], dtype=np.uint32)
        first, second = timeline.row_seeds.T[:, :, None]
        draws = _scramble(first ^ salt)
        if self.kind == "element":
            draws += timeline.steps_of(x).astype(jnp.uint32)[None]
        # Multiply-shift hashing spreads a step's one draw over its channels, at a product each.
        draws = _scramble(draws ^ second)[:, :, None] * (np.array([[factors]]) | 1)
        keep = draws >= np.uint32(self.rate * 2**32)
        return jnp.where(keep, x * (1 / (1 - self.rate)), 0)


def row_seeds(module: nn.Module, rows: int, row_keys: Array | None) -> Array | None:
    """A timeline's seeds: from a key for each row, or else from the module's "dropout" key."""
    if row_keys is not None:
        return jax.vmap(lambda key: jax.random.bits(key, (2,), jnp.uint32))(row_keys)
    if module.has_rng("dropout") or module.is_initializing():
        return jax.random.bits(module.make_rng("dropout"), (rows, 2), jnp.uint32)
    return None


def require_dropout(rate: float, kind: str) -> None:
    if not 0 <= rate < 1:
        raise ValueError(f"dropout must be at least 0 and less than 1, not {rate}")
    if kind not in get_args(DropoutKind):
        raise ValueError(f"dropout_kind is 'channel' or 'element', not {kind!r}")


def _scramble(bits: Array) -> Array:
    """MurmurHash3's finalizer. It fuses into the layer, where Threefry would cost as much again."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
