"""Assertions about any sequence model, ours or yours. Like chex's, they raise `AssertionError`.

Functions take one array whose axis 1 is time, and may return any pytree of such arrays.

>>> import jax.numpy as jnp
>>> x = jnp.ones((2, 8, 1))
>>> assert_causal(lambda x: jnp.cumsum(x, axis=1), x)
>>> assert_causal(lambda x: x - x.mean(axis=1, keepdims=True), x)
Traceback (most recent call last):
AssertionError: not causal: changing the input from step 1 on changed the output at step 0
"""

import bisect
import itertools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tcnjax.arrays import AnyArray, PyTree, require_positive

_MOST_CUTS = 128
_TRIALS = 8


def assert_causal(fn: Callable[[Array], PyTree], x: AnyArray, *, tolerance: float = 1e-5) -> None:
    """Asserts that changing the input from some step on leaves all earlier outputs alone.

    It perturbs the input, so it works on tokens and sees a leak through `argmax` or
    `stop_gradient`. Sequences longer than 128 steps are cut at both ends and at random places.
    Tokens are replaced by others in the range that `x` spans.

    Args:
        tolerance: What counts as rounding, as a share of each output array's largest value.
    """
    x = _sequence(x)
    rng = np.random.default_rng(0)
    steps = x.shape[1]
    expected = _Expected(_outputs(fn(jnp.asarray(x)), steps), tolerance)
    cuts = np.arange(1, steps)
    if len(cuts) > _MOST_CUTS:
        cuts = np.unique([1, steps - 1, *rng.choice(cuts, _MOST_CUTS - 2, replace=False)])
    # Each cut meets a rise and a fall.
    for cut, other in zip(cuts.repeat(2), itertools.cycle(_perturbed(x))):
        changed = np.concatenate([x[:, :cut], other[:, cut:]], axis=1)
        moved = expected.moved([y[:, :cut] for y in _outputs(fn(jnp.asarray(changed)), steps)])
        if moved.any():
            raise AssertionError(
                f"not causal: changing the input from step {cut} on changed the output at "
                f"step {moved.argmax()}"
            )


def assert_streams(
    fn: Callable[[Array], PyTree],
    stream: Callable[[Array, PyTree], tuple[PyTree, PyTree]],
    x: AnyArray,
    *,
    chunkings: Sequence[Sequence[int]] = ((1,), (1, 2, 7), (13, 1)),
    tolerance: float = 1e-4,
) -> None:
    """Asserts that `stream(chunk, state)`, starting from None, gives the outputs of `fn(x)`.

    Args:
        chunkings: Each is a cycle of chunk lengths to try.
        tolerance: What counts as rounding, as a share of each output array's largest value.
    """
    x = _sequence(x)
    steps = x.shape[1]
    if not chunkings or not all(np.ndim(lengths) == 1 and len(lengths) for lengths in chunkings):
        raise ValueError(f"chunkings are lists of lengths, such as [(1,), (2, 5)], not {chunkings}")
    require_positive(length=min(map(min, chunkings)))
    with jax.default_matmul_precision("highest"):
        expected = _Expected(_outputs(fn(jnp.asarray(x)), steps), tolerance)
        for lengths in chunkings:
            start, state, pieces = 0, None, []
            for length in itertools.cycle(lengths):
                chunk = jnp.asarray(x[:, start : start + length])
                y, state = stream(chunk, state)
                pieces.append(_outputs(y, chunk.shape[1]))
                if (start := start + length) >= steps:
                    break
            moved = expected.moved([np.concatenate(y, axis=1) for y in zip(*pieces, strict=True)])
            if moved.any():
                raise AssertionError(
                    f"streaming in chunks of {tuple(lengths)} differs from the parallel call, "
                    f"first at step {moved.argmax()}"
                )


def assert_receptive_field(fn: Callable[[Array], PyTree], x: AnyArray, declared: int) -> None:
    """Asserts that the last output depends on exactly the last `declared` steps of `x`."""
    if _sequence(x).shape[1] <= declared:
        raise ValueError(
            f"a field of {declared} cannot be measured on {x.shape[1]} steps: pass a longer input"
        )
    measured = measure_receptive_field(fn, x)
    if measured != declared:
        raise AssertionError(f"the receptive field is declared {declared} but measures {measured}")


def measure_receptive_field(fn: Callable[[Array], PyTree], x: AnyArray) -> int:
    """How many steps, counting back from the last, reach the last output.

    Real inputs are probed with NaN, which passes an inactive ReLU and is not lost to rounding in
    a deep model. Finite changes are tried too, as a comparison can swallow a NaN.
    """
    x = _sequence(x)
    steps = x.shape[1]

    def last_outputs(x: np.ndarray) -> list[np.ndarray]:
        return [y[:, -1:] for y in _outputs(fn(jnp.asarray(x)), steps)]

    expected, probes = _Expected(last_outputs(x), 1e-5), _perturbed(x)
    if jnp.issubdtype(x.dtype, np.floating):
        probes.insert(0, np.full_like(x, np.nan))

    def reaches(prefix: int) -> bool:
        changed = (np.concatenate([p[:, :prefix], x[:, prefix:]], axis=1) for p in probes)
        return any(expected.moved(last_outputs(each)).any() for each in changed)

    return steps - bisect.bisect_left(range(1, steps + 1), True, key=reaches)


class _Expected:
    """Outputs to hold others to. Each has its own scale, or a large one would hide a small one."""

    def __init__(self, outputs: list[np.ndarray], tolerance: float) -> None:
        wide = [y.astype(np.float64) for y in outputs]
        if any(np.isnan(y).any() for y in wide):
            raise AssertionError("the output holds NaN, so nothing can be checked")
        self._outputs = outputs
        self._slacks = [tolerance * np.abs(y[np.isfinite(y)]).max(initial=0) for y in wide]

    def moved(self, outputs: list[np.ndarray]) -> np.ndarray:
        """For each of their steps, which may be fewer than ours, whether they differ there."""
        moved = np.zeros(outputs[0].shape[1], bool)
        for actual, whole, slack in zip(outputs, self._outputs, self._slacks, strict=True):
            if not np.array_equal(actual, expected := whole[:, : len(moved)]):
                close = np.isclose(actual.astype(float), expected.astype(float), 0, slack)
                moved |= ~close.all(axis=(0, *range(2, close.ndim)))
        return moved


def _sequence(x: AnyArray) -> np.ndarray:
    x = np.asarray(x)
    if x.ndim < 2 or x.shape[1] < 2 or not x.size:
        raise ValueError(f"expected (batch, time, ...) with two or more steps, got {x.shape}")
    return x


def _outputs(tree: PyTree, steps: int) -> list[np.ndarray]:
    leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(tree)]
    if not leaves or any(leaf.shape[1:2] != (steps,) for leaf in leaves):
        shapes = [leaf.shape for leaf in leaves]
        raise ValueError(
            f"expected outputs with {steps} steps along axis 1, got {shapes}: check the part of "
            "the model that has an output for every step"
        )
    return leaves


def _perturbed(x: np.ndarray) -> list[np.ndarray]:
    """Arrays like `x` that differ from it everywhere, upwards and downwards in turn."""
    rng = np.random.default_rng(0)
    return [_perturb(x, rng, (-1) ** trial) for trial in range(_TRIALS)]


def _perturb(x: np.ndarray, rng: np.random.Generator, sign: int) -> np.ndarray:
    if x.dtype == bool:
        return ~x
    if np.issubdtype(x.dtype, np.integer):
        low = min(int(x.min()), 0)
        span = max(int(x.max()) - low + 1, 2)
        return ((x - np.int64(low) + rng.integers(1, span, x.shape)) % span + low).astype(x.dtype)
    scale = max(float(np.abs(x[np.isfinite(x)]).max(initial=0)), 1.0)
    return (x + 3 * scale * (sign + rng.normal(size=x.shape))).astype(x.dtype)
