"""Which steps of an input a number was made from. `fn` returns one number for each row."""

import re
import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array

from tcnjax.analysis import chunks, norms
from tcnjax.analysis.chunks import Function
from tcnjax.analysis.traces import Trace
from tcnjax.arrays import AnyArray, PyTree

_FEWEST_POINTS, _MOST_POINTS = 16, 16 * 3**5


def saliency(fn: Function, x: PyTree) -> xr.DataArray:
    """The size of the gradient at each input (Simonyan et al., 2014), or at each embedding."""
    fn = chunks.as_argument(fn)
    at = partial(_saliency, fn, x, size=chunks.rows_at_once(x, fn))
    values, underflow = norms.in_full_range(lambda start: chunks.to_host(at(start)))
    result = _labelled(values, "saliency")
    return result.assign_coords(underflow=(result.dims, underflow))


def integrated_gradients(
    fn: Function, x: PyTree, baseline: AnyArray | float | None = None, tolerance: float = 1e-3
) -> xr.DataArray:
    """Each input's part in the change of `fn` from a baseline (Sundararajan et al., 2017).

    The path gets more points, up to 3,888, until each row's parts add up to its `change`, which is
    a coordinate of the result. A token's part is that of its embedding.

    Args:
        baseline: Values or tokens that broadcast to the sequence. By default zeros, which for
            tokens are embeddings of zeros.
        tolerance: For the gap that is left, as a share of the change or of the largest part.
    """
    fn = chunks.as_argument(fn)
    size, sequence = chunks.rows_at_once(x, fn), jax.tree.leaves(x)[0]
    if baseline is not None:
        baseline = np.broadcast_to(baseline, sequence.shape).astype(sequence.dtype)

    def integrate(points: int, offset: float) -> list[np.ndarray]:
        return list(map(chunks.to_host, _integrate(fn, x, baseline, points, offset, size=size)))

    parts, change = integrate(points := _FEWEST_POINTS, 1 / 2)
    while (gaps := _gaps(parts, change, tolerance)).any():
        if points == _MOST_POINTS:
            warnings.warn(
                f"integrated gradients miss the change by up to {gaps.max():.2g}: fn may jump, or "
                "change by little more than its rounding",
                stacklevel=2,
            )
            break
        # Cut in three, each interval keeps its midpoint, so no gradient is taken twice.
        parts = (parts + integrate(points, 1 / 6)[0] + integrate(points, 5 / 6)[0]) / 3
        points *= 3
    return _labelled(parts, "attribution").assign_coords(change=("row", change))


def grad_cam(fn: Function, x: PyTree, layer: str, pooled: bool = False) -> xr.DataArray:
    """The positive part of a layer's activations times their gradients, summed over channels.

    Args:
        pooled: Average the gradients over time first, as Selvaraju et al. (2017) do over an image.
            That suits a mean readout. With any other, it lights steps that the output cannot see.
    """
    fn = chunks.as_argument(fn)
    options = {"size": chunks.rows_at_once(x, fn), "layer": layer, "pooled": pooled}
    return _labelled(chunks.to_host(_grad_cam(fn, x, **options)), "grad_cam")


def _gaps(parts: np.ndarray, change: np.ndarray, tolerance: float) -> np.ndarray:
    """Those that are too large. A NaN is not, as more points would not mend it."""
    by_row = parts.reshape(len(parts), -1)
    gaps = np.abs(by_row.sum(axis=1) - change)
    return gaps[gaps > tolerance * np.maximum(np.abs(change), np.abs(by_row).max(axis=1))]


@chunks.compiled("size")
def _saliency(fn: Function, x: PyTree, start: Array, size: int) -> Array:
    def of_chunk(x: PyTree) -> Array:
        trace = Trace(fn, x, every_step=False)
        y, gradients, _ = trace.linearize([trace.source], partial(_one_a_row, size))
        return norms.norm(gradients(jnp.full_like(y, start))[0], jax.tree.leaves(x)[0].ndim)

    return chunks.map_rows(of_chunk, x, size)


@chunks.compiled("size")
def _integrate(
    fn: Function, x: PyTree, baseline: Array | None, points: Array, offset: Array, size: int
) -> tuple[Array, Array]:
    """The parts from a point at `offset` within each of so many intervals, and the change."""

    def source_of(trace: Trace) -> Array:
        return trace.run({trace.source: None})[1][trace.source]

    def of_chunk(chunk: tuple[PyTree, Array | None]) -> tuple[Array, Array]:
        (sequence, *others), structure = jax.tree.flatten(chunk[0])
        trace = Trace(fn, chunk[0], every_step=False)
        span = source_of(trace)
        if chunk[1] is not None:
            span -= source_of(Trace(fn, jax.tree.unflatten(structure, [chunk[1], *others]), False))
        span = jnp.where(chunks.valid(span, chunks.mask_of(chunk[0])), span, 0)

        def output(nudge: Array) -> Array:
            return _one_a_row(size, trace.run({trace.source: nudge})[0])

        def add(point: Array, total: Array) -> Array:
            nudge = ((point + offset) / points - 1).astype(span.dtype) * span
            return total + jax.grad(lambda nudge: output(nudge).sum())(nudge)

        parts = jax.lax.fori_loop(0, points, add, chunks.wide_zeros(span)) * span / points
        ends = jax.lax.map(output, jnp.stack([-span, jnp.zeros_like(span)]))
        return parts.reshape(*sequence.shape, -1).sum(axis=-1), ends[1] - ends[0]

    return chunks.map_rows(of_chunk, (x, baseline), size)


@chunks.compiled("size", "layer", "pooled")
def _grad_cam(fn: Function, x: PyTree, size: int, layer: str, pooled: bool) -> Array:
    def of_chunk(x: PyTree) -> Array:
        trace = Trace(fn, x)
        (site,) = trace.layers(re.escape(layer))
        if len(site.shape) != 3 or site.shape[0] != size:
            raise ValueError(f"{layer} has no steps, as its shape is {site.shape}: choose a block")
        y, gradients, (values,) = trace.linearize([site], partial(_one_a_row, size))
        (weights,), valid = gradients(jnp.ones_like(y)), chunks.valid(values, chunks.mask_of(x))
        weights = weights.mean(axis=1, keepdims=True, where=valid) if pooled else weights
        return jnp.maximum((weights * values).sum(axis=2, where=valid), 0)

    return chunks.map_rows(of_chunk, x, size)


def _one_a_row(rows: int, y: Array) -> Array:
    if not isinstance(y, jax.Array) or y.size != rows:
        found = f"shape {y.shape}" if isinstance(y, jax.Array) else f"a {type(y).__name__}"
        raise ValueError(f"fn must return a number a row, such as y[:, -1, 0], not {found}")
    return y.reshape(rows)


def _labelled(values: np.ndarray, name: str) -> xr.DataArray:
    dims = ("row", "time", "channel", *(f"axis_{axis}" for axis in range(3, values.ndim)))
    return xr.DataArray(
        values, list(zip(dims, map(np.arange, values.shape), strict=False)), name=name
    )
