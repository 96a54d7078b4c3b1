"""Streams in production: a compiled loop, and states that are saved, loaded and branched."""

import copy
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import serialization

from tcnjax import weight_norm
from tcnjax.arrays import AnyArray, Features, PyTree, by_path, is_traced, misfits
from tcnjax.layers.delay_line import Ring, is_ring
from tcnjax.new_files import new_file


class Stream:
    """Calls a body's `stream` compiled, with its weights built in, and keeps the state.

    Each new chunk shape compiles once. The `stream` method itself is the one to use inside JAX
    transformations, or to hold several states.

    >>> import numpy as np, tcnjax
    >>> tcn, x = tcnjax.TCN((8, 8)), np.ones((1, 1, 3), np.float32)
    >>> stream = Stream(tcn, tcn.init(jax.random.key(0), x))
    >>> [stream(x).shape for _ in range(2)]
    [(1, 1, 8), (1, 1, 8)]

    Attributes:
        state: Set it to None to start afresh. Each call uses it up: `branch` keeps a copy.
    """

    def __init__(self, body: nn.Module, variables: PyTree) -> None:
        variables = weight_norm.fold(variables)

        def advance(state: PyTree, chunk: Features, options: dict[str, Any]) -> Any:
            return body.apply(variables, chunk, state, method="stream", **options)

        self._advance = jax.jit(advance, donate_argnums=0)
        self.state: PyTree = None

    def __call__(self, chunk: AnyArray, **options: Any) -> Features:
        """Takes `mask`, `reset` and `conditioning`, as `stream` does."""
        y, self.state = self._advance(self.state, chunk, options)
        return y

    def branch(self) -> "Stream":
        """A stream that goes on from here by itself, and shares what has been compiled."""
        twin = copy.copy(self)
        twin.state = jax.tree.map(jnp.copy, self.state)
        return twin


def take_rows(state: PyTree, rows: Sequence[int] | AnyArray) -> PyTree:
    """The state of these rows, in this order. Repeat a row to branch it, or leave it out."""
    indices = jnp.asarray(rows)

    def take(array: AnyArray, axis: int) -> AnyArray:
        count = array.shape[axis]
        if not is_traced(indices) and not np.isin(np.asarray(indices), range(count)).all():
            raise ValueError(f"the state has {count} rows: choose from 0 to {count - 1}")
        return jnp.take(array, indices, axis)

    def of_part(part: Ring | AnyArray) -> Ring | AnyArray:
        return part.replace(buffer=take(part.buffer, 1)) if is_ring(part) else take(part, 0)

    return jax.tree.map(of_part, state, is_leaf=is_ring)


def save_state(state: PyTree, path: str | os.PathLike) -> None:
    """Writes a state's arrays to a new file, as MessagePack."""
    with new_file(Path(path)) as file:
        file.write_bytes(serialization.msgpack_serialize(by_path(jax.device_get(state))))


def load_state(path: str | os.PathLike, like: PyTree) -> PyTree:
    """Reads what `save_state` wrote. `like` is any state of that model and number of rows."""
    try:
        saved = serialization.msgpack_restore(Path(path).read_bytes())
        differences = misfits(saved, like, lambda array: f"{array.dtype}{list(array.shape)}")
    except (ValueError, AttributeError, TypeError) as error:
        raise ValueError(
            f"{path} is not a saved state, or is damaged: give what save_state wrote"
        ) from error
    if differences:
        name, found, wanted = differences[0]
        raise ValueError(
            f"{name} is {found} in {path} but {wanted} here: use the same model and number of rows"
        )
    leaves = [jnp.asarray(saved[name]) for name in by_path(like)]
    return jax.tree.unflatten(jax.tree.structure(like), leaves)
