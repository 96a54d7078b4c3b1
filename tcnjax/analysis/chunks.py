"""How probes are compiled, and how they take a batch a few rows at a time to bound their memory."""

import contextlib
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.experimental import multihost_utils
from jax.tree_util import Partial
from jaxtyping import Array

from tcnjax.arrays import Flags, PyTree
from tcnjax.batch import Batch
from tcnjax.hardware import HASTY_COMPILATION

Function = Callable[[PyTree], PyTree]
Loss = Callable[[PyTree, PyTree], Array]

STEPS_AT_ONCE = 2**14


def compiled(*static: str, once: bool = False) -> Callable[[Callable], Callable]:
    """`jax.jit` at full precision, which an accelerator's products do not have by default.

    Args:
        once: Whether it makes just one pass over a batch.
    """
    options = HASTY_COMPILATION if once else None

    def decorate(kernel: Callable) -> Callable:
        jitted = jax.jit(kernel, static_argnames=static, compiler_options=options)

        @functools.wraps(kernel)
        def call(*args: Any, **options: Any) -> PyTree:
            with jax.default_matmul_precision("highest"):
                return jitted(*args, **options)

        return call

    return decorate


def as_argument(fn: Callable) -> Partial:
    """A `Partial` is compiled once for all its arrays. Any other function might read new ones."""
    return fn if isinstance(fn, Partial) else Partial(lambda *args: fn(*args))


def to_host(array: Array) -> np.ndarray:
    """In float64, on every host."""
    if isinstance(array, jax.Array) and not array.is_fully_addressable:
        array = multihost_utils.process_allgather(array, tiled=True)
    return np.asarray(array).astype(np.float64)


def require_rows(x: PyTree) -> tuple[int, int]:
    """The rows, and the steps of the first array."""
    shapes = [np.shape(leaf) for leaf in jax.tree.leaves(x)]
    if len({shape[:1] for shape in shapes}) != 1 or not shapes[0] or 0 in shapes[0]:
        raise ValueError(f"expected arrays that all lead with the same rows, got {shapes[:8]}")
    return shapes[0][0], shapes[0][1] if len(shapes[0]) > 1 else 1


def require_single_rows(x: PyTree, fn: Partial, *args: PyTree) -> None:
    if require_rows(x)[0] > 1 and not _takes_any_rows(x, fn, *args):
        raise ValueError(
            "this probe takes one row at a time, but the function works only on all of them: "
            "pass what it has for each row, such as a mask or targets, with the input in a Batch"
        )


def rows_at_once(x: PyTree, fn: Partial, *args: PyTree, most: int | None = None) -> int:
    """For `fn(*args, x)`: a divisor of the rows, of which each device gets the same number."""
    (rows, steps), first = require_rows(x), jax.tree.leaves(x)[0]
    each = first.sharding.shard_shape(first.shape)[0] if hasattr(first, "sharding") else rows
    most = max(min(STEPS_AT_ONCE // steps, most or each), 1)
    if most >= each or not _takes_any_rows(x, fn, *args):
        return rows
    return next(size for size in range(most, 0, -1) if each % size == 0) * (rows // each)


def rows_for_loss(loss: Partial, params: PyTree, batch: PyTree) -> int:
    """`rows_at_once` if the loss is a mean over the rows. A sum, for one, gets them all."""
    size, (rows, _) = rows_at_once(batch, loss, params), require_rows(batch)
    return size if size == rows or to_host(_is_mean(loss, params, batch, size=size)) else rows


def map_rows(fn: Function, x: PyTree, size: int) -> PyTree:
    """`fn` of `size` rows at a time. All that it returns leads with the rows."""
    return jax.tree.map(_join, jax.lax.map(fn, _split(x, size)))


def add_up(
    fn: Callable[[PyTree], tuple[PyTree, PyTree]], x: PyTree, size: int, zeros: PyTree
) -> Any:
    """As `map_rows` for the second of `fn`'s results, beside the sum of the first."""

    def add(total: PyTree, chunk: PyTree) -> tuple[PyTree, PyTree]:
        part, by_row = fn(chunk)
        return jax.tree.map(jnp.add, total, part), by_row

    total, by_row = jax.lax.scan(add, zeros, _split(x, size))
    return total, jax.tree.map(_join, by_row)


def mean_of(fn: Function, batch: PyTree, size: int, like: PyTree) -> PyTree:
    """`fn(batch)`, for a function that is a mean over the rows, as a loss's derivatives are."""

    def part(chunk: tuple[PyTree, Array]) -> tuple[PyTree, None]:
        return scaled(optax.tree.cast_like(fn(chunk[0]), zeros), chunk[1].sum()), None

    zeros = jax.tree.map(wide_zeros, like)
    return add_up(part, (batch, shares(batch)), size, zeros)[0]


def wide_zeros(like: Array) -> Array:
    """To add up in. A sum in bfloat16 soon stops growing."""
    return jnp.zeros_like(like, jnp.promote_types(jnp.result_type(like), jnp.float32))


def shares(batch: PyTree) -> Array:
    """Each row's share in the mean loss: by its weights in a `Batch`, and otherwise equal."""
    weights = jnp.ones(len(jax.tree.leaves(batch)[0]))
    if isinstance(batch, Batch) and batch.weights is not None:
        weights = jnp.where(valid(batch.weights, batch.mask), batch.weights, 0)
        weights = weights.reshape(len(weights), -1).sum(axis=1)
    return weights / weights.sum()


def counted(x: PyTree) -> np.ndarray:
    """False for the rows of weight zero, which only fill a `Batch` up."""
    return to_host(jax.jit(shares)(x)) > 0


def scaled(tree: PyTree, share: Array) -> PyTree:
    """Rows of no weight have no mean loss, so a product would not remove their NaN."""
    return jax.tree.map(lambda x: jnp.where(share > 0, x * share, 0).astype(x.dtype), tree)


def mask_of(x: PyTree) -> Flags | None:
    return x.mask if isinstance(x, Batch) else None


def valid(array: Array, mask: Flags | None) -> Array:
    """Of the shape of `array`, and False at padding if that has the mask's rows and steps."""
    if mask is None or array.shape[:2] != mask.shape:
        return jnp.ones(array.shape, bool)
    return jnp.broadcast_to(jnp.expand_dims(mask, range(2, array.ndim)), array.shape)


def _takes_any_rows(x: PyTree, fn: Partial, *args: PyTree) -> bool:
    """False if it holds something for each row itself, against which one row would broadcast."""
    more = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct((len(a) + 1, *a.shape[1:]), jnp.result_type(a)), x
    )
    with contextlib.suppress(TypeError, ValueError, AssertionError):
        jax.jit(operator.call).eval_shape(fn, *args, more)
        return True
    return False


@compiled("size", once=True)
def _is_mean(loss: Loss, params: PyTree, batch: PyTree, size: int) -> Array:
    """Whether two chunks have the same loss apart as together."""
    two = jax.tree.map(lambda chunks: _join(chunks[:2]), _split(batch, size))
    together = loss(params, two)
    apart = mean_of(functools.partial(loss, params), two, size, together)
    return jnp.isclose(apart, together, rtol=1e-4, atol=0)


def _split(x: PyTree, size: int) -> PyTree:
    """A chunk takes every so-many-th row, so that it is spread over the devices as all rows are."""
    return jax.tree.map(
        lambda a: jnp.reshape(a, (size, len(a) // size, *a.shape[1:])).swapaxes(0, 1), x
    )


def _join(array: Array) -> Array:
    return array.swapaxes(0, 1).reshape(math.prod(array.shape[:2]), *array.shape[2:])
