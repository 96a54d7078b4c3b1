"""The forecaster's model: a WaveNet that weighs the smoothers, and corrects them for covariates.

Every step is read relative to the smoothers' own forecasts and errors. So the network never sees
a series' level or scale, and untrained it is already a fair forecaster.
"""

from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tcnjax.arrays import Conditioning, Features, Flags, PyTree, Values
from tcnjax.forecast.smoothers import OFFSET_RATES, Smoothers, Summary
from tcnjax.heads import NegativeBinomial, Prediction
from tcnjax.heads.distribution import positive
from tcnjax.heads.location_scale import Student
from tcnjax.heads.negative_binomial import Counts
from tcnjax.heads.regression import Mean
from tcnjax.layers.conv import pointwise
from tcnjax.models import Autoregressive, Conditioner
from tcnjax.models.model import ModelState

_SHARPNESS = 6.0
"""Untrained, a smoother's weight is one over its error to this power."""
_LEAST_SCALE = 1e-3
_WIDTH = 16


class Outlook(NamedTuple):
    """A summary in units of `scale`, the best smoother's error, around their weighted `center`."""

    center: Float[Array, "batch time 1"]
    scale: Float[Array, "batch time 1"]
    gaps: Float[Array, "batch time smoothers"]
    handicaps: Float[Array, "batch time smoothers"]

    @classmethod
    def of(cls, summary: Summary, squared: bool) -> "Outlook":
        # Until there are errors to go by, and where there are none, the input's unit stands in.
        errors = summary.errors + (_LEAST_SCALE + jnp.exp(-summary.seen))
        errors = jnp.sqrt(errors) if squared else errors
        scale = errors.min(axis=-1, keepdims=True)
        handicaps = jnp.log(errors / scale)
        weights = jax.nn.softmax(-_SHARPNESS * handicaps)
        center = (weights * summary.forecasts).sum(axis=-1, keepdims=True)
        return cls(center, scale, (summary.forecasts - center) / scale, handicaps)


class Covariates(Conditioner):
    """Takes numbers and category codes. The last numbers say how far each code is present.

    Its first channel is a linear effect on the forecast, which takes far less data to learn than
    the network does.
    """

    levels: int = 0

    @nn.compact
    def __call__(self, given: PyTree, steps: int, offset: Any = None) -> Conditioning:
        numbers, codes = given
        effect = nn.Dense(1, use_bias=False, kernel_init=nn.initializers.zeros, name="effect")
        others = pointwise(_WIDTH - 1, "numbers")(numbers)
        mixed = jnp.concatenate([2 * effect(numbers), others], axis=2)
        if not codes.shape[2]:
            return mixed
        # From zero, so that a category means nothing until the data says so.
        table = self.param("embedding", nn.initializers.zeros, (self.levels, _WIDTH))
        return mixed + (table[codes] * numbers[..., -codes.shape[2] :, None]).sum(axis=2)


class Network(Autoregressive):
    """Its values are `(batch, time, 1)`, NaN where they are missing or the series has not begun.

    Counts come as they are, and other values in units of about one step's change. The head
    only names the distribution and gives the decoder its noise.

    Attributes:
        central: Decode each step's mean, which can be differentiated, in place of a draw.
        damping: Along a path, trends and any lasting part of the corrections fade at this rate.
            Training sees only one step ahead, and a small bias would add up over many.
    """

    seasons: tuple[int, ...] = ()
    central: bool = False
    damping: float = 0.0

    reads_missing: ClassVar[bool] = True

    def setup(self) -> None:
        super().setup()
        self.output = nn.Dense(self._smoothers.size + 3, kernel_init=nn.initializers.zeros)

    def __call__(  # type: ignore[override]
        self, inputs: Values, *, conditioning: PyTree, last: int | None = None, **options: Any
    ) -> Prediction:
        """Predicts the `last` steps, or all but the first. `conditioning` ends with the inputs."""
        last = last or inputs.shape[1] - 1
        summary, _ = self._smoothers.follow(inputs[:, :-1, 0])
        summary = _newest(summary, last + self._reach)
        conditioning = self.condition(_newest(conditioning, summary.seen.shape[1]), last)
        y = self.body(
            self._features(summary),
            mask=summary.seen[..., 0] > 0,
            conditioning=conditioning,
            last=last,
            train=options.get("train", False),
            row_keys=options.get("row_keys"),
        )
        return self._distribution(y, *_newest((summary, conditioning), last))[0]

    def prefill(
        self, prompt: Values, mask: Flags | None = None, conditioning: Conditioning | None = None
    ) -> ModelState:
        summary, smoothers = self._smoothers.follow(prompt[..., 0])
        summary = _newest(jax.tree.map(lambda x: x[:, :-1], summary), self._reach)
        _, body = self.body.stream(
            self._features(summary),
            mask=summary.seen[..., 0] > 0,
            conditioning=_newest(conditioning, summary.seen.shape[1]),
        )
        lasting = jnp.zeros((len(prompt), 1, 2))
        return ModelState(body, self._smoothers.at_origin(smoothers), lasting)

    def predict(
        self, state: ModelState, conditioning: Conditioning | None = None
    ) -> tuple[Prediction, ModelState]:
        summary = jax.tree.map(lambda x: x[:, None], state.encoder.summary)
        y, body = self.body.stream(self._features(summary), state.body, conditioning=conditioning)
        now = None if conditioning is None else conditioning[:, None]
        prediction, corrections = self._distribution(y, summary, now, state.features)
        prediction = Mean(prediction.point()) if self.central else prediction
        return prediction, ModelState(
            body, state.encoder, state.features + self.damping * corrections
        )

    def feed(self, value: Values, state: ModelState) -> ModelState:
        return state._replace(
            encoder=self._smoothers.step(state.encoder, value[:, 0, 0], self.damping)
        )

    @property
    def sequential(self) -> bool:
        return True

    @property
    def _counts(self) -> bool:
        return isinstance(self.head, NegativeBinomial)

    @property
    def _smoothers(self) -> Smoothers:
        return Smoothers(self.seasons, squared=self._counts)

    @property
    def _reach(self) -> int:
        return (self.body.receptive_field or 1) - 1

    def _features(self, summary: Summary) -> Features:
        outlook = Outlook.of(summary, self._counts)
        parts = [
            outlook.gaps * jax.lax.rsqrt(1 + outlook.gaps**2 / 16),
            outlook.handicaps * jax.lax.rsqrt(1 + outlook.handicaps**2 / 4),
            1 - summary.observed,
            2 * jax.lax.rsqrt(summary.seen + 1),
        ]
        if self._counts:  # Unlike other numbers, small counts behave differently from large ones.
            sizes = (_usual_count(summary), outlook.scale, summary.value + 0.5)
            parts += [jnp.tanh(jnp.log(size) / 3) * 2 for size in sizes]
        return jnp.concatenate(parts, axis=-1)

    def _distribution(
        self,
        y: Features,
        summary: Summary,
        conditioning: Conditioning | None,
        lasting: Array | int = 0,
    ) -> tuple[Prediction, Array]:
        """Also returns its shift and the covariates' effect, less their `lasting` part."""
        outlook = Outlook.of(summary, self._counts)
        shift, spread, tails, votes = jnp.split(self.output(y), (1, 2, 3), axis=-1)
        effect = 0 * shift if conditioning is None else conditioning[..., :1]
        corrections = jnp.concatenate([shift, effect], axis=-1) - lasting
        shift, effect = jnp.split(corrections, 2, axis=-1)
        weights = jax.nn.softmax(votes - _SHARPNESS * outlook.handicaps)
        gap = (weights * outlook.gaps).sum(axis=-1, keepdims=True)
        mean = outlook.center + outlook.scale * (gap + shift)
        if self._counts:
            return _counts(summary, mean, outlook.scale, effect, spread), corrections
        # The offsets start it at about the smoothers' own errors, with six degrees of freedom.
        scale, df = outlook.scale * positive(spread + 0.7, 1e-2), 2 + 3 * positive(tails + 1)
        return Student(mean + outlook.scale * effect, scale, df), corrections


def _counts(summary: Summary, rate: Array, error: Array, effect: Array, spread: Array) -> Counts:
    """Only the covariates' linear effect is a factor, and the spread does not grow with the mean.

    Otherwise a small bias would compound, as a path feeds on its own draws.
    """
    usual = _usual_count(summary)
    rate = 0.1 * usual * jax.nn.softplus(rate / (0.1 * usual)) + 0.2 / (summary.seen + 1)
    size = jnp.hypot(error, jnp.maximum(usual, rate))
    mean = rate * jnp.exp(4 * jnp.tanh(effect * error / size / 4))
    return Counts(mean, (error / size) ** 2 * jnp.exp(8 * jnp.tanh(spread / 8)) + 1e-9)


def _usual_count(summary: Summary) -> Array:
    """The slowest running mean, kept above zero."""
    return summary.forecasts[..., len(OFFSET_RATES) - 1, None] + 1 / (summary.seen + 1)


def _newest(tree: PyTree, steps: int) -> PyTree:
    return jax.tree.map(lambda x: x[:, -steps:], tree)
