"""Every probe with settings that suit a run: what training logs, and what the report shows."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import xarray as xr
from jax.tree_util import Partial
from jaxtyping import Array

from tcnjax import analysis, weight_norm
from tcnjax.analysis import chunks
from tcnjax.arrays import PyTree
from tcnjax.batch import Batch
from tcnjax.layers.sequences import align_right, zero_padding
from tcnjax.models import Model

_DIRECTIONS = 8


class Subject(NamedTuple):
    """A model at one step of its training.

    Attributes:
        params: In the coordinates that the optimizer sees.
        update: From their gradient to the optimizer's change.
    """

    model: Model
    params: PyTree
    batch: Batch
    update: Callable[[PyTree], PyTree]

    @property
    def loss(self) -> Partial:
        return Partial(_Method(self.model, _loss))

    def fn(self, method: Callable[[Model, Batch], Array]) -> Partial:
        return Partial(_Method(self.model, method), self.params)


@dataclasses.dataclass(frozen=True)
class _Method:
    """Equal for equal models, so that the steps and seeds of a run share their compiled probes."""

    model: Model
    method: Callable[[Model, Batch], Array]

    def __call__(self, params: PyTree, batch: Batch) -> Any:
        return self.model.apply({"params": weight_norm.fold(params)}, batch, method=self.method)


def _loss(model: Model, batch: Batch) -> Array:
    return model.loss(batch)


def _last_prediction(model: Model, batch: Batch) -> Any:
    options = {"mask": batch.mask, "reset": batch.reset, "conditioning": batch.conditioning}
    return model(batch.inputs, last=1 if model.readout == "every" else None, **options)


def _last_output(model: Model, batch: Batch) -> Array:
    """What the last prediction is made of first: its logits, mean or location."""
    output = jax.tree.leaves(_last_prediction(model, batch))[0]
    return output.reshape(len(output), 1, -1)


def _last_loss(model: Model, batch: Batch) -> Array:
    """Of a batch from `_last_targets`."""
    return _last_prediction(model, batch).scores(batch.targets)["loss"]


@jax.jit
def _last_targets(batch: Batch) -> Batch:
    """With only each row's last target, so that a row where that is not scored has no weight."""
    targets, weights = batch.targets, batch.weights
    if weights.ndim > 1:
        if batch.mask is not None and weights.shape == batch.mask.shape:
            targets, weights = align_right(targets, batch.mask), align_right(weights, batch.mask)
        targets, weights = targets[:, -1:], weights[:, -1:]
    return batch._replace(targets=zero_padding(targets, weights > 0), weights=weights)


def _first_row(batch: Batch) -> Batch:
    row = chunks.counted(batch).argmax()
    return jax.tree.map(lambda array: array[row : row + 1], batch)


def _lags(subject: Subject) -> xr.Dataset:
    fn = subject.fn(_last_output)
    sensitivity = analysis.layer_sensitivity(fn, subject.batch, directions=_DIRECTIONS)
    return analysis.fields(sensitivity, subject.model).assign(sensitivity=sensitivity)


def _loss_lags(subject: Subject) -> xr.Dataset:
    sensitivity = analysis.lag_sensitivity(subject.fn(_last_loss), _last_targets(subject.batch))
    return analysis.fields(sensitivity, subject.model).assign(sensitivity=sensitivity)


def _singular_values(subject: Subject) -> xr.Dataset:
    return analysis.singular_values(
        subject.fn(_last_output), _first_row(subject.batch)
    ).to_dataset()


def _curvature(subject: Subject) -> xr.Dataset:
    arguments = (subject.loss, subject.params, subject.batch)
    eigenvalues = analysis.hessian_eigenvalues(*arguments)
    return analysis.hessian_trace(*arguments, samples=16).assign(eigenvalue=eigenvalues)


def _by_step(subject: Subject, probe: Callable[..., xr.DataArray], **options: Any) -> xr.Dataset:
    """An attribution of the first row's last loss."""
    found = probe(subject.fn(_last_loss), _first_row(_last_targets(subject.batch)), **options)
    return found.sum(set(found.dims) - {"time"}, skipna=False).to_dataset()


def _grad_cams(subject: Subject) -> xr.Dataset:
    """At each layer that has the input's steps."""
    layers = _lags(subject).layer.values[1:].tolist()
    found = [_by_step(subject, analysis.grad_cam, layer=layer) for layer in layers]
    return xr.concat(found, xr.DataArray(layers, dims="layer")) if found else xr.Dataset()


PROBES: dict[str, Callable[[Subject], xr.Dataset]] = {
    "lags": _lags,
    "loss_lags": _loss_lags,
    "activations": lambda s: analysis.activation_norms(s.loss, s.params, s.batch),
    "parameters": lambda s: analysis.parameter_norms(s.loss, s.params, s.batch, s.update),
    "saturation": lambda s: analysis.saturation(s.fn(_last_output), s.batch),
    "singular_values": _singular_values,
    "examples": lambda s: analysis.gradient_noise(s.loss, s.params, s.batch),
    "curvature": _curvature,
    "saliency": lambda s: _by_step(s, analysis.saliency),
    "integrated_gradients": lambda s: _by_step(s, analysis.integrated_gradients, tolerance=0.02),
    "grad_cam": _grad_cams,
}
