"""The paper's studies that time: a training step by length, and a sampling step by history."""

import itertools
import json
import statistics
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

import tcnjax
from experiments.benchmarks.ours import machine
from tcnjax.arrays import Features, PyTree
from tcnjax.hardware import Layout
from tcnjax.models import Body
from tcnjax.training import Learner, launches
from tcnjax.training.plan import Plan

Cost = dict[str, Any]
Sampler = tuple[Callable[[PyTree, Features], tuple[Features, PyTree]], PyTree]
"""A function from a state and a step to the next output and state, and the first state."""

LENGTHS = (64, 256, 1024, 4096)
PARAMETERS = 70_000
_SAMPLED_STEPS = 200


def run(name: str, results: Path) -> None:
    """Measures one of `STUDIES`, unless it has a record."""
    if not (file := results / f"{name}.json").exists():
        commit, costs = launches.software()["tcnjax commit"], list(STUDIES[name]())
        record = {"commit": commit, "machine": machine().handover, "costs": costs}
        file.write_text(json.dumps(record, indent=1) + "\n")


def training_step(plan: Plan) -> Cost:
    """The trainer's time for a step, and the working memory that XLA plans on all devices."""
    layout = Layout.over_devices(plan.config.batch_size)
    learner = Learner(plan.model, plan.config, layout)
    steps = range(layout.steps_a_call)
    batches = [plan.source.batch(0, step, layout.batch_size, layout.rows) for step in steps]
    calls = [list(alike) for _, alike in itertools.groupby(batches, lambda b: b.inputs.shape)]
    state = learner.init(plan.example)

    def train() -> PyTree:
        nonlocal state
        for alike in calls:
            state, _ = learner.update(state, *alike)
        return state

    seconds = _seconds(train) / len(steps)
    compiled = learner.compiled_updates.lower(*learner.abstract_arguments(batches[0])).compile()
    memory: Any = compiled.memory_analysis()
    return {"seconds": seconds, "bytes": memory.temp_size_in_bytes * layout.mesh.size}


def cached(body: Body, variables: PyTree) -> Sampler:
    def step(state: PyTree, x: Features) -> Any:
        return body.apply(variables, x, state, method="stream")

    return step, body.apply(variables, jnp.zeros((1, 1, 1)), method="empty_state")


def uncached(body: Body, variables: PyTree, last: int | None = None) -> Sampler:
    """Keeps only the inputs within the receptive field, and runs the body over them each time."""

    def step(window: Features, x: Features) -> tuple[Features, Features]:
        window = jnp.concatenate([window[:, 1:], x], axis=1)
        y: Any = body.apply(variables, window, last=last)
        return y[:, -1:], window

    return step, jnp.zeros((1, body.receptive_field or 0, 1))


def _training() -> Iterator[Cost]:
    for body in ("TCN", "LSTM", "GRU", "RNN", "Transformer"):
        for length in LENGTHS:
            changes = {"data.length": length - 20, "data.train_size": 100}
            config = tcnjax.Config.load("copy-1000-tuned", changes, batch_size=4)
            swapped = {"body": tcnjax.TCN.covering(length) if body == "TCN" else body.lower()}
            plan = Plan.of(config.updated(swapped | {"parameters": PARAMETERS}))
            size = {"body": body, "length": length, "parameters": plan.parameters}
            yield size | training_step(plan)
            jax.clear_caches()


def _sampling() -> Iterator[Cost]:
    x = jnp.ones((1, 1, 1))
    for length in LENGTHS:
        tcn = tcnjax.TCN.covering(length, channels=36, kernel_size=2)
        ways: dict[str, tuple[Body, Callable[..., Sampler]]] = {
            "TCN, uncached": (tcn, uncached),
            "TCN, uncached, last=1": (tcn, partial(uncached, last=1)),
            "TCN": (tcn, cached),
            "LSTM": (tcnjax.LSTM(130), cached),
        }
        for name, (body, sampler) in ways.items():
            variables = jax.jit(body.init)(jax.random.key(0), x)
            sample = partial(jax.jit(partial(_feed_back, partial(sampler, body))), variables, x)
            _, state = sampler(body, variables)
            yield {
                "body": name,
                "length": body.receptive_field or tcn.receptive_field,
                "parameters": sum(leaf.size for leaf in jax.tree.leaves(variables)),
                "seconds": _seconds(sample) / _SAMPLED_STEPS,
                "bytes": sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state)),
            }


def _feed_back(sampler: Callable[[PyTree], Sampler], variables: PyTree, x: Features) -> Features:
    step, state = sampler(variables)

    def advance(_: int, carry: tuple[Features, PyTree]) -> tuple[Features, PyTree]:
        y, state = step(carry[1], carry[0])
        return jnp.tanh(y.mean(axis=2, keepdims=True)), state

    return jax.lax.fori_loop(0, _SAMPLED_STEPS, advance, (x, state))[0]


def _seconds(call: Callable[[], object]) -> float:
    """The median of three calls, after one that compiles."""
    times = timeit.repeat(lambda: jax.block_until_ready(call()), number=1, repeat=4)
    return statistics.median(times[1:])


STUDIES = {"cost-training": _training, "cost-sampling": _sampling}
