"""What every head and every prediction offers."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike

from tcnjax.arrays import AnyArray, PyTree, is_traced, require_positive
from tcnjax.batch import Total
from tcnjax.layers.conv import pointwise
from tcnjax.layers.sequences import zero_padding


class Sampling(struct.PyTreeNode):
    """The controls of the decoder. A temperature of zero picks the likeliest value."""

    temperature: float | Array = 1.0
    top_p: float | Array | None = None
    top_k: int | None = struct.field(pytree_node=False, default=None)

    def temperature_alone(self) -> float | Array:
        """The temperature, for a prediction that has no classes to rank."""
        if self.top_k is not None or self.top_p is not None:
            raise ValueError("top_k and top_p need a categorical head: use temperature alone")
        return self.temperature


class Prediction(struct.PyTreeNode):
    """A head's output, for any leading axes."""

    def point(self) -> Array:
        """The best single guess."""
        raise NotImplementedError

    def scores(self, targets: Array) -> dict[str, Array]:
        """The `loss` and any other metrics, one value for each target."""
        raise NotImplementedError

    def sample(self, noise: PyTree, sampling: Sampling) -> Array:
        """A draw, made from what `Head.noise` returned. A point forecast is its own sample."""
        sampling.temperature_alone()
        return self.point()

    def quantile(self, levels: Sequence[float]) -> Array:
        """The quantiles of each channel, along a new last axis."""
        raise ValueError(f"a {type(self).__name__} has no quantiles: use a head that predicts them")

    def rescaled(self, scale: ArrayLike, shift: ArrayLike = 0.0) -> "Prediction":
        """The prediction for `scale * target + shift`, where `scale` is positive.

        Each is a number, or an array with the targets' axes that broadcasts against them.
        """
        raise ValueError(f"a {type(self).__name__} cannot be rescaled: its values are fixed")

    def totals(self, targets: Array, weights: Array) -> dict[str, Total]:
        """The scores, weighted and summed. Targets of weight zero may hold anything, even NaN."""
        scores = self.scores(zero_padding(targets, weights > 0))
        if weights.shape != (shape := scores["loss"].shape):
            raise ValueError(f"weights must have shape {shape}, one a target, not {weights.shape}")
        return {name: Total.of(values, weights) for name, values in scores.items()}


class Head(nn.Module):
    """Turns features into a `Prediction`.

    Attributes:
        size: The number of classes or of output channels. In a config, 0 leaves it to the data.
        predicts_tokens: Whether targets are integers below `size`, not vectors of that length.
    """

    size: int = 0

    predicts_tokens: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.size != 0:
            require_positive(size=self.size)
        super().__post_init__()

    def __call__(self, features: Array) -> Prediction:
        raise NotImplementedError

    @nn.nowrap
    def project(self, features: Array, per_output: int = 1) -> Array:
        """The last 1x1 convolution. Losses are computed in float32 or better."""
        require_positive(size=self.size)
        return self.project_to(features, self.size * per_output)

    @nn.nowrap
    def project_to(self, features: Array, width: int) -> Array:
        """`project`, for a head whose outputs do not grow with its size."""
        outputs = pointwise(width, "projection")(features)
        return outputs.astype(jnp.promote_types(outputs.dtype, jnp.float32))

    @nn.nowrap
    def project_parts(self, features: Array, parts: int, *axes: int) -> tuple[Array, ...]:
        """`project`, cut into so many arrays of shape `(..., size, *axes)`."""
        outputs = self.project(features, parts * math.prod(axes))
        shape = (*features.shape[:-1], self.size, *axes)
        return tuple(part.reshape(shape) for part in jnp.split(outputs, parts, axis=-1))

    @nn.nowrap
    def noise(self, key: Array) -> PyTree:
        """The randomness for one sample, which the decoder draws ahead, outside its loop."""
        return jax.random.uniform(key, () if self.predicts_tokens else (self.size,))

    @nn.nowrap
    def fitted(self, targets: Callable[[], np.ndarray]) -> "Head":
        """A copy with what was left to the data filled in, from a sample of training targets."""
        return self

    @nn.nowrap
    def constant(self, targets: np.ndarray, weights: np.ndarray) -> Prediction | None:
        """The best prediction that ignores the input, if the head knows it.

        Both arguments have one leading axis, and so has the result, of length one.
        """
        return None


def require_targets(targets: Array, shape: tuple[int, ...]) -> None:
    """Broadcasting targets against predictions would give a wrong loss without any error."""
    if targets.shape != shape:
        raise ValueError(
            f"targets of shape {targets.shape} do not fit predictions of shape {shape}: "
            "reshape them, or change the head's size or the readout"
        )


def require_within(targets: AnyArray, low: float, high: float, fix: str) -> None:
    """Where they can be read. Outside its range, a head's loss is finite but means nothing."""
    if not is_traced(targets):
        values = np.asarray(targets)
        if (outside := values[(values < low) | (values > high)]).size:
            raise ValueError(
                f"this head predicts values from {low} to {high}, but one target is "
                f"{outside[0]}: {fix}"
            )


def aligned(values: ArrayLike | Sequence[float], other: Array) -> Array:
    """With the type and the number of axes of `other`, so that broadcasting is explicit."""
    return jnp.array(values, other.dtype, ndmin=other.ndim)
