"""Ids, vectors and frames, turned into the conditioning that a body reads."""

import math
from typing import Literal, get_args

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array

from tcnjax.arrays import Conditioning, Features, PyTree, require_positive, require_tokens
from tcnjax.layers import limits
from tcnjax.layers.conv import pointwise
from tcnjax.models.encoders import Embedding

Upsampling = Literal["repeat", "learned"]


class Conditioner(nn.Module):
    """Takes one array, or a tuple of several, and tells what each is by its shape.

    `(batch,)` integers are ids, `(batch, channels)` is a vector for the whole row, and
    `(batch, frames, channels)` has a frame for every `hop` steps. A step depends on its own frame
    alone, so any window or chunk gets what it would get within the whole.

    >>> conditioner = Conditioner(ids=3, hop=4, features=8)
    >>> given = jnp.array([0, 2]), jnp.ones((2, 5, 7))
    >>> conditioner.init_with_output(jax.random.key(0), given, steps=20)[0].shape
    (2, 20, 15)

    Attributes:
        ids: How many different ids there are.
        hop: The steps that a frame stands for.
        upsampling: Repeat each frame, or learn a map from it to each of its steps.
        factors: The stages of learned upsampling, which must multiply to `hop`. One by default.
        features: The width of an id's embedding, and of learned upsampling.
    """

    ids: int = 0
    hop: int = 1
    upsampling: Upsampling = "repeat"
    factors: tuple[int, ...] | None = None
    features: int = 16

    def __post_init__(self) -> None:
        require_positive(features=self.features)
        limits.require_up_to(limits.MOST_HOP, hop=self.hop)
        if self.ids != 0:
            require_positive(ids=self.ids)
        if self.upsampling not in get_args(Upsampling):
            raise ValueError(f"upsampling is 'repeat' or 'learned', not {self.upsampling!r}")
        if self.factors is not None:
            if self.upsampling != "learned":
                raise ValueError('factors are the stages of upsampling="learned": set that too')
            object.__setattr__(self, "factors", tuple(self.factors))
            require_positive(factor=min(self.factors, default=1))
            if math.prod(self.factors) != self.hop:
                raise ValueError(
                    f"the factors {self.factors} multiply to {math.prod(self.factors)}, but the "
                    f"hop is {self.hop}: make them equal"
                )
        super().__post_init__()

    @nn.compact
    def __call__(
        self, given: PyTree, steps: int, offset: Array | int | None = None
    ) -> Conditioning:
        """The conditioning of `steps` steps, which begin `offset` steps into the first frame."""
        parts = []
        for index, part in enumerate(self.checked_parts(given)):
            if part.ndim == 1:
                embed = Embedding(self.ids, self.features, name=f"ids_{index}")
                parts.append(embed(part[:, None])[:, 0])
            elif part.ndim == 2:
                parts.append(jnp.asarray(part))
            else:
                parts.append(self._steps(jnp.asarray(part), steps, offset, f"frames_{index}"))
        if all(part.ndim == 2 for part in parts):
            return jnp.concatenate(parts, axis=1)
        each_step = [p if p.ndim == 3 else jnp.repeat(p[:, None], steps, axis=1) for p in parts]
        return jnp.concatenate(each_step, axis=2)

    @nn.nowrap
    def checked_parts(self, given: PyTree) -> list[Array]:
        """The arrays in `given`, each of which is ids, vectors or frames."""
        parts = jax.tree.leaves(given)
        for part in parts:
            shape = getattr(part, "shape", ())
            are_ids = len(shape) == 1 and self.ids
            if not are_ids and len(shape) not in (2, 3):
                raise ValueError(
                    f"cannot condition on shape {shape}: give arrays of (batch, channels), (batch, "
                    "frames, channels), or (batch,) ids to a model with a Conditioner(ids=N)"
                )
            if are_ids:
                require_tokens(part, self.ids)
            elif self.ids and shape[1:] == (1,) and jnp.issubdtype(part.dtype, jnp.integer):
                raise ValueError(f"ids have shape (batch,), not {shape}: drop the last axis")
        return parts

    @nn.nowrap
    def require_frames(self, frames: Array, steps: int) -> None:
        """Frames that are centred on multiples of the hop come with one to spare."""
        needed, spare = -(-steps // self.hop), self.hop > 1 and steps % self.hop == 0
        if not needed <= frames.shape[1] <= needed + spare:
            raise ValueError(
                f"conditioning of length {frames.shape[1]} does not fit {steps} steps: "
                f"at a hop of {self.hop}, give {needed}"
            )

    @nn.nowrap
    def _steps(self, x: Features, steps: int, offset: Array | int | None, name: str) -> Features:
        if offset is None or isinstance(offset, int):
            self.require_frames(x, steps + (offset or 0))
        if self.upsampling == "repeat":
            x = jnp.repeat(x, self.hop, axis=1)
        else:
            x = pointwise(self.features, name)(x)
            for stage, factor in enumerate(self.factors or (self.hop,)):
                # A product and a reshape, as a transposed convolution's gradient is slow.
                spread = nn.Dense(
                    factor * self.features, kernel_init=_repeats, name=f"{name}_{stage}"
                )
                x = spread(x).reshape(x.shape[0], -1, self.features)
        return jax.lax.dynamic_slice_in_dim(x, 0 if offset is None else offset, steps, axis=1)


def _repeats(key: Array, shape: tuple[int, ...], dtype: DTypeLike = jnp.float32) -> Array:
    """Learned upsampling starts as repetition."""
    return jnp.tile(jnp.eye(shape[0], dtype=dtype), (1, shape[1] // shape[0]))
