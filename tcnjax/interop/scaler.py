"""What a run's data source does to raw numbers, for an exported function to do in its place."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tcnjax.arrays import PyTree, Values
from tcnjax.data import TFDS, mnist, recordings
from tcnjax.data.audio.format import Format
from tcnjax.data.recordings.format import standardized
from tcnjax.heads import Head, Prediction
from tcnjax.training import Run


@dataclasses.dataclass(frozen=True)
class Scaler:
    """The model reads `(inputs[:, order] - mean) / scale`. What is None does not apply.

    Attributes:
        mel_mean: With `mel_scale`, the same for the log-mel frames that condition a vocoder.
        flagged: For recordings, where NaN is read as the mean: the channels that get an indicator.
        target_mean: With `target_scale`, what the head's real outputs are scaled back by.
        labels: The whole numbers that the classes stand for.
    """

    mean: list[float] | None = None
    scale: list[float] | None = None
    order: list[int] | None = None
    mel_mean: float | None = None
    mel_scale: float | None = None
    flagged: list[int] | None = None
    target_mean: list[float] | None = None
    target_scale: list[float] | None = None
    labels: list[int] | None = None

    @classmethod
    def of(cls, run: Run) -> "Scaler":
        data, codec = run.config.data, run.codec

        def order(steps: int) -> list[int]:
            return mnist.step_order(run.config.data_seed, steps).tolist()

        if isinstance(data, mnist.MNIST):
            pixels = order(mnist.PIXELS) if data.permuted else None
            return cls([255 * mnist.MEAN], [255 * mnist.DEVIATION], pixels)
        if recorded := recordings.Format.of(codec):
            return cls._of_recordings(recorded, run.model.head)
        if codec.get("mels"):
            form = Format.of(codec)
            return cls(mel_mean=form.mel_mean, mel_scale=form.mel_scale)
        if isinstance(data, TFDS):
            steps = order(run.source.steps) if data.permuted else None
            return cls(codec.get("mean"), codec.get("scale"), steps)
        # Another source's codec may use these keys in a sense of its own.
        return cls()

    @classmethod
    def _of_recordings(cls, form: recordings.Format, head: Head) -> "Scaler":
        scaler = cls(form.mean, form.scale, flagged=form.flagged)
        if form.classes:
            fit = all(type(label) is int and abs(label) < 2**31 for label in form.classes)
            return dataclasses.replace(scaler, labels=form.classes if fit else None)
        scale, shift = form.target_units(head)
        if (scale == 1).all() and not shift.any():
            return scaler
        return dataclasses.replace(scaler, target_mean=shift.tolist(), target_scale=scale.tolist())

    def inputs(self, raw: Values) -> Values:
        if self.flagged is not None:
            return standardized(raw, self.mean, self.scale, self.flagged)
        x = raw if self.order is None else raw[:, np.array(self.order)]
        return x if self.mean is None else (x - _along(self.mean, x)) / _along(self.scale, x)

    def conditioning(self, raw: PyTree) -> PyTree:
        if self.mel_mean is None:
            return raw
        *speakers, frames = jax.tree.leaves(raw)
        return (*speakers, (frames - self.mel_mean) / self.mel_scale)

    def in_raw_units(self, prediction: Prediction, of_inputs: bool) -> Prediction:
        """`of_inputs` is for a model that predicts its own inputs."""
        mean, scale = (
            (self.mean, self.scale) if of_inputs else (self.target_mean, self.target_scale)
        )
        if mean is None:
            return prediction
        point = prediction.point()
        return prediction.rescaled(_along(scale, point), _along(mean, point))

    def point(self, prediction: Prediction) -> Array:
        point = prediction.point()
        return point if self.labels is None else jnp.array(self.labels, jnp.int32)[point]


def _along(channels: list[float] | None, x: Array) -> np.ndarray:
    return np.array(channels, np.float32, ndmin=x.ndim)
