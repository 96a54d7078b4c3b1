"""Per-example gradients against a loop over the rows, and curvature against the dense Hessian."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from tcnjax import analysis
from tests.analysis.support import BATCH, PARAMS, flat, loss
from tests.support import normal

close = partial(np.testing.assert_allclose, rtol=1e-3)


def test_examples_are_compared_as_a_loop_over_them_does():
    gradient, kept = jax.jit(jax.grad(loss)), [0, 1, 3, 4, 5]
    rows = [jax.tree.map(lambda array, i=i: array[i : i + 1], BATCH) for i in kept]
    each = np.stack([flat(gradient(PARAMS, row)) for row in rows])
    lengths, mean = np.linalg.norm(each, axis=1), each.mean(axis=0)
    pairs = list(itertools.combinations(range(5), 2))

    norms = analysis.example_gradient_norms(loss, PARAMS, BATCH)
    assert norms.example.values.tolist() == kept
    close(norms, lengths)
    found = analysis.gradient_noise(loss, PARAMS, BATCH)
    close(found.norm, lengths)
    close(found.cosine, each @ mean / lengths / np.linalg.norm(mean))
    close(found.alignment, np.mean([each[i] @ each[j] / lengths[i] / lengths[j] for i, j in pairs]))
    true_square = np.mean([each[i] @ each[j] for i, j in pairs])
    close(found.noise_scale, each.var(axis=0, ddof=1).sum() / true_square)


@pytest.mark.parametrize("scale", [1.0, 1e-25])
def test_the_noise_scale_of_gaussian_gradients_is_their_variance_over_their_squared_mean(scale):
    rows = scale * (1 + 3 * normal(4000, 10))
    found = analysis.gradient_noise(lambda w, rows: jnp.mean(rows @ w), jnp.zeros(10), rows)
    assert found.noise_scale == pytest.approx(9, rel=0.1)


def test_curvature_is_that_of_the_dense_hessian():
    vector, unravel = ravel_pytree(PARAMS)
    hessian = np.asarray(jax.jit(jax.hessian(lambda v: loss(unravel(v), BATCH)))(vector))
    expected = np.linalg.eigvalsh(hessian)[::-1]
    close(analysis.hessian_eigenvalues(loss, PARAMS, BATCH, 4), expected[:4])
    found = analysis.hessian_trace(loss, PARAMS, BATCH, samples=400)
    deviation = np.sqrt(2 * ((hessian**2).sum() - (hessian.diagonal() ** 2).sum()) / 400)
    assert found.error == pytest.approx(deviation, rel=0.25)
    assert abs(found["trace"] - np.trace(hessian)) < 3 * deviation


@pytest.mark.parametrize(
    ("diagonal", "expected"),
    [
        ([-5, 2], [2, -5, np.nan]),
        ([0] * 9, [0, 0, 0]),
        (1e-20 * np.arange(-40, 10), [9e-20, 8e-20, 7e-20]),
    ],
)
def test_tiny_flat_and_indefinite_hessians(diagonal, expected):
    rows = np.float32([diagonal])
    found = analysis.hessian_eigenvalues(lambda w, d: jnp.sum(d[0] * w**2) / 2, rows[0] * 0, rows)
    close(found, expected)
