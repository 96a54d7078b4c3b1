"""Mixtures of logistics, integrated over bins (Salimans et al., 2017).

The bins are even for `LogisticMixture`, and those of mu-law companding for `MuLawMixture`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.scipy import special
from jaxtyping import Array

from tcnjax import mu_law
from tcnjax.arrays import require_positive, require_tokens
from tcnjax.heads.base import Head, Prediction, Sampling, aligned, require_targets, require_within
from tcnjax.heads.categorical import Classes
from tcnjax.heads.distribution import positive
from tcnjax.heads.fitting import best_constant, representatives
from tcnjax.heads.mixture import Mixture, mixture_noise

_FINEST = 2**20
"""Beyond this, float32 cannot tell neighbouring levels apart with room to spare."""
_SMALLEST_SCALE = 1e-7
_FAR = 1e12
"""Stands in for infinity, which would make gradients NaN."""


class Logistics(Mixture):
    """A mixture of logistics, clipped to [-1, 1] and rounded to one of `resolution` values."""

    resolution: int = struct.field(pytree_node=False)

    @property
    def mean(self) -> Array:
        """Allows for the clipping, but not for the rounding."""
        left, right = (jax.nn.softplus(-abs(self.means - end) / self.scales) for end in (-1, 1))
        return self.average(jnp.clip(self.means, -1, 1) + self.scales * (left - right))

    def point(self) -> Array:
        return self.mean

    def channel_log_prob(self, targets: Array) -> Array:
        """Of the level nearest to each target."""
        level, unit = self._level(targets), (self.resolution - 1) / 2
        # Counted in levels, the edges are exact in float32.
        counted = Mixture(self.logits, self.means * unit, self.scales * unit)
        lower = level - self.resolution / 2
        return _log_mass(counted, lower, lower + 1, level == 0, level == self.resolution - 1)

    def sample(self, noise: tuple[Array, Array], sampling: Sampling) -> Array:
        return self._rounded(self.draw(noise, sampling, blur=0.5 / (self.resolution - 1)))

    def quantile(self, levels: Sequence[float]) -> Array:
        return self._rounded(self.bisect(levels, special.expit, special.logit))

    def _level(self, values: Array) -> Array:
        values = jnp.clip(values.astype(self.means.dtype), -1, 1)
        return jnp.floor(values * ((self.resolution - 1) / 2) + self.resolution / 2)

    def _rounded(self, values: Array) -> Array:
        top = self.resolution - 1
        return jnp.clip((2 * self._level(values) - top) / top, -1, 1)


class MuLawLogistics(Prediction):
    """The mu-law token of a sample whose linear value follows a mixture of logistics."""

    mixture: Mixture
    resolution: int = struct.field(pytree_node=False)

    @property
    def probabilities(self) -> Array:
        """Of every token, along a new last axis. For the rarest, `log_prob` is more exact."""
        inner = mu_law.decode(np.arange(self.resolution - 1) + 0.5, self.resolution)
        logits, means, scales = (x[..., None] for x in jax.tree.leaves(self.mixture))
        edges = aligned(np.pad(inner, 1, constant_values=(-_FAR, _FAR)), means)
        below = jax.nn.softmax(logits, axis=-2) * jnp.tanh((edges - means) * (0.5 / scales))
        return jnp.maximum(jnp.diff(below.sum(axis=-2)) / 2, 0)

    @property
    def mean(self) -> Array:
        """Of the linear value that the token stands for."""
        mass = self.probabilities
        values = mu_law.decode(np.arange(self.resolution), self.resolution)
        return (mass * aligned(values, mass)).sum(axis=-1)

    def point(self) -> Array:
        return self.probabilities.argmax(axis=-1)

    def log_prob(self, tokens: Array) -> Array:
        """In nats. Under `jit`, where it cannot be refused, a token out of range gives NaN."""
        require_tokens(tokens, self.resolution)
        require_targets(tokens, self.mixture.means.shape[:-1])
        level = jnp.asarray(tokens, int)
        lower, upper = (mu_law.decode(level + half, self.resolution) for half in (-0.5, 0.5))
        log_prob = _log_mass(self.mixture, lower, upper, level == 0, level == self.resolution - 1)
        return jnp.where((level >= 0) & (level < self.resolution), log_prob, jnp.nan)

    def scores(self, targets: Array) -> dict[str, Array]:
        nll = -self.log_prob(targets)
        return {"loss": nll, "nll": nll}

    def sample(self, noise: Array, sampling: Sampling) -> Array:
        return Classes(jnp.log(self.probabilities)).sample(noise, sampling)


class _LogisticHead(Head):
    components: int = 10
    _: KW_ONLY
    amplitude: float = 0.1

    def __post_init__(self) -> None:
        require_positive(components=self.components)
        if not 0 < self.amplitude < math.inf:
            raise ValueError(f"amplitude must be more than 0, not {self.amplitude}")
        super().__post_init__()

    @nn.nowrap
    def _parameters(self, logits: Array, means: Array, scales: Array) -> tuple[Array, Array, Array]:
        """Outputs count in units of `amplitude`, so that a step of training is a small change.

        The scales start two decades apart, so that loud and quiet sound each find a component.
        """
        start = aligned(np.linspace(0, math.log(0.01), self.components), scales)
        scales = self.amplitude * positive(scales + start, _SMALLEST_SCALE / self.amplitude)
        return logits, self.amplitude * means, scales


class LogisticMixture(_LogisticHead):
    """Predicts `size` values in [-1, 1], each one of `resolution` evenly spaced ones.

    Both ends are among those, and they take the tails.

    Attributes:
        components: Logistics in each mixture.
        amplitude: Roughly how large the values are. It sets the unit of means and scales.
    """

    resolution: int = 65536

    def __post_init__(self) -> None:
        _require_resolution("resolution", self.resolution)
        super().__post_init__()

    @nn.compact
    def __call__(self, features: Array) -> Logistics:
        return self._prediction(*self.project_parts(features, 3, self.components))

    @nn.nowrap
    def noise(self, key: Array) -> tuple[Array, Array]:
        return mixture_noise(key, jax.random.logistic, self.size, self.components)

    @nn.nowrap
    def fitted(self, targets: Callable[[], np.ndarray]) -> "LogisticMixture":
        require_within(targets(), -1, 1, "scale them, or use a head such as gaussian_mixture")
        return self

    @nn.nowrap
    def constant(self, targets: np.ndarray, weights: np.ndarray) -> Logistics:
        start = (jnp.zeros((1, self.size, self.components)),) * 3
        return best_constant(self._prediction, start, representatives(targets, weights))

    @nn.nowrap
    def _prediction(self, *outputs: Array) -> Logistics:
        return Logistics(*self._parameters(*outputs), self.resolution)


class MuLawMixture(_LogisticHead):
    """Predicts one of `size` mu-law tokens, through a mixture over the linear value.

    Unlike `Categorical`, it need not learn that neighbouring tokens sound alike.
    `components` and `amplitude` are as in `LogisticMixture`.
    """

    predicts_tokens: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.size != 0:
            _require_resolution("size", self.size)
        super().__post_init__()

    @nn.compact
    def __call__(self, features: Array) -> MuLawLogistics:
        require_positive(size=self.size)
        outputs = self.project_to(features, 3 * self.components)
        return self._prediction(*jnp.split(outputs, 3, axis=-1))

    @nn.nowrap
    def constant(self, targets: np.ndarray, weights: np.ndarray) -> MuLawLogistics:
        tokens = representatives(targets[:, None], weights)[:, 0].astype(int)
        return best_constant(self._prediction, (jnp.zeros((1, self.components)),) * 3, tokens)

    @nn.nowrap
    def _prediction(self, *outputs: Array) -> MuLawLogistics:
        return MuLawLogistics(Mixture(*self._parameters(*outputs)), self.size)


def _log_mass(mixture: Mixture, lower: Array, upper: Array, first: Array, last: Array) -> Array:
    """The log-probability of a bin. The first and the last bin reach to infinity.

    `sigmoid(b) - sigmoid(a) = sigmoid(b) * sigmoid(-a) * (1 - exp(a - b))`, and the product
    keeps its precision in narrow bins and far tails, where the difference rounds to zero.
    """
    lower, upper, first, last = (x[..., None] for x in (lower, upper, first, last))
    means, sharpness = mixture.means, 1 / mixture.scales
    return mixture.log_average(
        jnp.where(last, 0, jax.nn.log_sigmoid((upper - means) * sharpness))
        + jnp.where(first, 0, jax.nn.log_sigmoid((means - lower) * sharpness))
        + jnp.where(first | last, 0, jnp.log(-jnp.expm1((lower - upper) * sharpness)))
    )


def _require_resolution(name: str, count: int) -> None:
    require_positive(**{name: count})
    if not 2 <= count <= _FINEST:
        raise ValueError(f"{name} must be from 2 to {_FINEST}, not {count}")
