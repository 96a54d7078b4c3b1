"""tcnjax's side of the rows on gradient analysis. Every builder takes `(work, dtype, handover)`."""

import os
import tempfile
from functools import partial
from pathlib import Path

import jax
from jax.tree_util import Partial

from experiments.benchmarks import commands, ours
from experiments.benchmarks.harness import Job, timed
from experiments.benchmarks.workloads import TCNWork
from tcnjax import analysis, hardware


def example_norms(work: TCNWork, *_: object) -> Job:
    """With the rows spread over the devices, as they are when a run logs its probes."""
    hardware.use_every_core()
    model, batch = ours.model_of(work), ours.batch_of(work)
    params, layout = ours.random_params(model, batch), hardware.Layout.over_devices(work.batch)
    loss = Partial(lambda params, rows: model.apply({"params": params}, rows, method="loss"))
    placed = jax.device_put((params, batch), (layout.replicated, layout.by_row))
    run = partial(analysis.example_gradient_norms, loss, *placed)
    compile_seconds = timed(run) - timed(run)
    return Job(run, 1, {"norms": run().values}, params, compile_seconds)


def lag_sensitivity(work: TCNWork, *_: object) -> Job:
    """Of every channel of a body that computes all its steps, as a user's own function would."""
    model, batch = ours.model_of(work), ours.batch_of(work)
    fn = Partial(model.body.apply, {"params": ours.random_params(model, batch)["body"]})
    run = partial(analysis.lag_sensitivity, fn, batch.inputs)
    return Job(run, compile_seconds=timed(run) - timed(run))


def report(preset: str, *_: object) -> Job:
    """The whole command, with nothing compiled yet."""
    folder = tempfile.TemporaryDirectory()
    commands.command("train", preset, "--steps", "100", "--out", f"{folder.name}/run")

    def run() -> None:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["JAX_COMPILATION_CACHE_DIR"] = scratch
            commands.command("analyze", f"{folder.name}/run", "--out", str(Path(scratch, "a.html")))

    return Job(run)
