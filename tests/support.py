"""Small models, and parameters that leave no term at a harmless zero."""

import os
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import jax
import numpy as np
from hypothesis import strategies as st

import tcnjax

KERNEL_SIZES = (1, 2, 3, 5)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def randomized(model, *args, seed=0, **kwargs):
    """Variables with every parameter drawn at random, biases too."""
    rng = np.random.default_rng(seed)

    def draw(leaf):
        scale = 0.3 if leaf.ndim == 1 else 1.2 / np.sqrt(np.prod(leaf.shape[:-1]))
        return rng.normal(0.05 * scale, scale, leaf.shape).astype(np.float32)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*cannot affect the output")
        shapes = jax.eval_shape(partial(model.init, **kwargs), jax.random.key(0), *args)
    return jax.tree.map(draw, shapes)


def compiled(model, variables, **static):
    """`model.apply` under `jit`, which is quicker than compiling each operation by itself."""
    return partial(jax.jit(partial(model.apply, **static)), variables)


def assert_close(actual, expected, tolerance=2e-5):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for a, e in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert np.shape(a) == np.shape(e)
        scale = max(np.abs(e).max(), 1.0)
        np.testing.assert_allclose(a, e, rtol=0, atol=tolerance * scale, equal_nan=False)


def small_body(name, kernel_size=3, **options):
    if name == "tcn":
        return tcnjax.TCN((4, 5, 5), kernel_size=kernel_size, **options)
    return tcnjax.WaveNet(2, 4, 6, kernel_size=kernel_size, stacks=2, **options)


@st.composite
def bodies(draw):
    widths = tuple(draw(st.lists(st.integers(3, 6), min_size=1, max_size=3)))
    lists = st.lists(
        st.sampled_from([1, 2, 3, 4, 6, 8]), min_size=len(widths), max_size=len(widths)
    )
    options = {
        "kernel_size": draw(st.sampled_from([3, 2, 5, 1])),
        "stacks": draw(st.integers(1, 2)),
        "dilation_base": draw(st.integers(2, 3)),
        "dilations": draw(st.none() | lists),
        "gated": draw(st.booleans()),
        "residual": draw(st.booleans()),
        "skip": draw(st.booleans()),
        "activation": draw(st.sampled_from(["relu", "tanh", "gelu"])),
        "norm": draw(st.sampled_from([None, "layer"])),
        "norm_epsilon": 0.1,  # Over so few channels, a smaller one would magnify rounding.
        "separable": draw(st.booleans()),
    }
    if draw(st.booleans()):
        return tcnjax.TCN(widths, **options)
    return tcnjax.WaveNet(len(widths), widths, 5, **options)


def tiny_config(out, **overrides):
    """A run of a few seconds, with dropout on."""
    tiny = {
        "data.length": 12,
        "data.train_size": 50,
        "data.validation_size": 21,
        "data.test_size": 19,
        "body.channels": (6, 6),
        "body.kernel_size": 3,
        "body.dropout": 0.2,
        "body.dropout_kind": "element",
        "batch_size": 8,
        "steps": 12,
        "log_every": 2,
        "validate_every": 4,
    }
    return tcnjax.Config.load("adding", tiny | overrides, out=str(out))


def train(config, **options):
    return tcnjax.train(config, progress=False, **options)


def start(*words, devices=None, **options):
    """Starts the command in a new process, as a user would."""
    on_cpus = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    env = os.environ | (on_cpus if devices else {})
    line = [sys.executable, "-m", "tcnjax", *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(line, env=env, **pipes, **options)


def finish(process, status=0):
    """The standard output and error of a process, which must end with `status`."""
    try:
        output, errors = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == status, errors
    return output, errors


def outcome(out):
    """All that a finished run has computed."""
    run = tcnjax.load(out, "last", averaged=False)
    rows = untimed([*run.metrics, {k: v for k, v in run.result.items() if k != "baseline"}])
    return jax.device_get([rows, run.trained_params, tcnjax.load(out).trained_params])


def untimed(rows):
    return [{k: v for k, v in row.items() if "second" not in k} for row in rows]


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def flops(fn, *args):
    """As XLA counts them, which it does before compiling only for the CPU."""
    with jax.default_device(jax.devices("cpu")[0]):
        return jax.jit(fn).lower(*jax.device_get(args)).cost_analysis()["flops"]
