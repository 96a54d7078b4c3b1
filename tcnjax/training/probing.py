"""Gradient probes of a run: as it trains, and afterwards at the steps that it has kept."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import msgspec
import numpy as np
import xarray as xr
from jax.tree_util import Partial

from tcnjax.analysis.chunks import STEPS_AT_ONCE
from tcnjax.analysis.suite import PROBES, Subject
from tcnjax.arrays import PyTree
from tcnjax.batch import Batch
from tcnjax.data import Source
from tcnjax.hardware import Layout
from tcnjax.training import checkpoints, storage
from tcnjax.training.folder import RunFolder
from tcnjax.training.optimizers import Optimizer
from tcnjax.training.run import Run
from tcnjax.training.step import Learner, TrainState

Findings = dict[str, xr.Dataset]
"""By the name of the probe."""

_FEWEST_ROWS, _MOST_ROWS = 4, 32


class Prober:
    """Probes any state of a run on one batch of training data, laid out as the step's are."""

    def __init__(self, learner: Learner, source: Source) -> None:
        self._learner = learner
        rows = np.clip(STEPS_AT_ONCE // source.steps, _FEWEST_ROWS, _MOST_ROWS)
        # A power of two, so that it has divisors for the probes' chunks.
        layout = dataclasses.replace(learner.layout, batch_size=2 ** int(np.log2(rows)))
        local = layout.place(source.batch(0, 0, layout.batch_size, layout.rows), layout.by_row)
        self._batch: Batch = jax.device_put(local, layout.by_row)

    def subject(self, state: TrainState) -> Subject:
        learner = self._learner
        update = Partial(_Update(learner.config.optimizer), state, learner.rate(state))
        return Subject(learner.model, state.params, self._batch, update)

    def log(self, state: TrainState, step: int, folder: RunFolder) -> dict[str, Any]:
        """Stores all that the config's probes find, and returns what fits in a row of metrics."""
        subject = self.subject(state)
        findings = {name: PROBES[name](subject) for name in self._learner.config.probes}
        folder.write(f"probes/{step}.json", to_json(findings))
        return {name: summary for name, found in findings.items() if (summary := _summary(found))}


@dataclasses.dataclass(frozen=True)
class _Update:
    optimizer: Optimizer

    def __call__(self, state: TrainState, rate: jax.Array, gradient: PyTree) -> PyTree:
        return self.optimizer.build(rate).update(gradient, state.optimizer, state.params)[0]


def kept_subjects(run: Run) -> Iterator[tuple[int, Subject]]:
    """The start of training, each of `keep_steps` and the newest step, on one device.

    A fine-tuned run has a start only if it kept step 0, as its parent may have changed since.
    """
    config, directory = run.config, run.folder.checkpoints
    learner = Learner(run.model, config, Layout.over_devices(1, devices=jax.local_devices()[:1]))
    prober, start = Prober(learner, run.source), learner.init(run.source.batch(0, 0, 1))
    saved = checkpoints.saved_steps(directory)
    if 0 not in saved and config.fine_tune is None:
        yield 0, prober.subject(start)
    for step in saved:
        if step in (0, *config.keep_steps, saved[-1]):
            yield step, prober.subject(checkpoints.read_state(directory / str(step), start)[0])


def logged(folder: RunFolder) -> Findings:
    """What the config's probes found, along the new dimension `step`."""
    names = storage.names_in(folder.path / "probes")
    steps = sorted(int(name.removesuffix(".json")) for name in names if name.endswith(".json"))
    return along("step", {s: from_json(folder.read_json(f"probes/{s}.json")) for s in steps})


def along(dimension: str, parts: dict[int, Findings]) -> Findings:
    """Stacks each probe's findings. Flags become variables, as they differ between the parts."""
    stacks: dict[str, list[xr.Dataset]] = {}
    for place, findings in parts.items():
        for name, found in findings.items():
            stacks.setdefault(name, []).append(
                found.reset_coords().expand_dims({dimension: [place]})
            )
    return {name: xr.concat(stack, dimension, join="outer") for name, stack in stacks.items()}


def to_json(findings: PyTree) -> bytes:
    """In xarray's `to_dict` layout. JSON has no NaN or infinity, so those become null."""
    return msgspec.json.encode(findings, enc_hook=xr.Dataset.to_dict)


def from_json(stored: dict[str, Any]) -> Findings:
    found = {name: xr.Dataset.from_dict(table) for name, table in stored.items()}
    return {name: each.map(_nulls_to_nan) for name, each in found.items()}


def _nulls_to_nan(values: xr.DataArray) -> xr.DataArray:
    return values.astype(float) if values.dtype == object else values


def _summary(found: xr.Dataset) -> dict[str, float]:
    """The finite numbers that are not one for each lag, step or example."""
    summary = {}
    for name, values in found.drop_dims(["lag", "time", "example"], errors="ignore").items():
        for place in np.ndindex(values.shape):
            if np.isfinite(value := float(values.values[place])):
                labels = (values[d].values[i] for d, i in zip(values.dims, place, strict=True))
                summary["/".join(map(str, [name, *labels]))] = float(f"{value:.4g}")
    return summary
