"""Runs an entry of the table within its time, for as many seeds as it is due."""

import dataclasses
from pathlib import Path

import jax

import tcnjax
from experiments.paper import costs, records
from experiments.paper.entries import Entry
from tcnjax.training.folder import RunFolder
from tcnjax.training.plan import Plan

_QUICK_SECONDS = 300
_SHARE_FOR_UPDATES = 0.85


def run(entry: Entry, runs: Path, seeds: int, updates: int | None, results: Path) -> None:
    """Skips the seeds that have a record. A run of under five minutes gets three."""
    for seed in range(min(seeds, entry.most_seeds)):
        done = records.read(results, entry.name)
        if len(done) > seed:
            continue
        if done and done[0]["seconds"] >= _QUICK_SECONDS:
            return
        folder = RunFolder(runs / entry.name / f"seed-{seed}")
        plan = Plan.of(entry.config(seed))
        wanted = plan.config.steps or 0
        if (folder.path / "config.toml").exists():
            steps = folder.read_config().steps
        else:
            steps = done[0]["steps"] if done else _steps_within(entry.minutes, plan)
        steps = min(wanted, steps or wanted, updates or wanted)
        config = dataclasses.replace(plan.config, steps=steps, out=str(folder.path))
        file = records.file(results, entry.name, seed)
        records.write(tcnjax.train(config), file, wanted_steps=wanted)
        jax.clear_caches()


def _steps_within(minutes: int, plan: Plan) -> int | None:
    """Known before the run starts, so that its rate can decay within it. Only a CPU has a limit."""
    if jax.default_backend() != "cpu":
        return None
    return int(_SHARE_FOR_UPDATES * 60 * minutes / costs.training_step(plan)["seconds"])
