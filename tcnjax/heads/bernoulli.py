"""Several yes-or-no outputs at once, such as the keys of a piano."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from tcnjax.heads.base import Head, Prediction, Sampling, require_targets, require_within

_AS_BITS = "give 0 for no and 1 for yes"


class Bits(Prediction):
    """Independent Bernoulli variables along the last axis of `logits`."""

    logits: Array

    def point(self) -> Array:
        return (self.logits > 0).astype(self.logits.dtype)

    def log_prob(self, bits: Array) -> Array:
        """In nats, summed over the outputs."""
        require_targets(bits, self.logits.shape)
        require_within(bits, 0, 1, _AS_BITS)
        return -optax.sigmoid_binary_cross_entropy(self.logits, bits).sum(axis=-1)

    def scores(self, targets: Array) -> dict[str, Array]:
        nll = -self.log_prob(targets)
        return {"loss": nll, "nll": nll}

    def sample(self, noise: Array, sampling: Sampling) -> Array:
        temperature = sampling.temperature_alone()
        threshold = temperature * jax.scipy.special.logit(jnp.maximum(noise, 1e-30))
        return (self.logits > threshold).astype(self.logits.dtype)


class Bernoulli(Head):
    """Predicts `size` independent bits, and is scored by their summed cross-entropy."""

    @nn.compact
    def __call__(self, features: Array) -> Bits:
        return Bits(self.project(features))

    @nn.nowrap
    def fitted(self, targets: Callable[[], np.ndarray]) -> "Bernoulli":
        require_within(targets(), 0, 1, _AS_BITS)
        return self

    @nn.nowrap
    def constant(self, targets: np.ndarray, weights: np.ndarray) -> Bits:
        ones = weights @ targets
        return Bits(np.log((ones + 0.5) / (weights.sum() - ones + 0.5))[None])
