"""The past inputs of a stack's convolutions, kept in ring buffers between calls.

All lines of one width share a buffer. A call reads it once before the first block and writes it
once after the last, so the write depends on the read and XLA updates the buffer in place. A
step thus costs the same at any dilation.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeIs

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax
from jaxtyping import Array, Float, Int

from tcnjax.arrays import Ages, Features
from tcnjax.layers.limits import require_room
from tcnjax.layers.sequences import newest_age, require_same_rows


class Line(NamedTuple):
    """One convolution's need for history."""

    kernel_size: int
    dilation: int
    width: int

    @property
    def slots(self) -> int:
        return (self.kernel_size - 1) * self.dilation

    @property
    def lags(self) -> range:
        return range(self.slots, 0, -self.dilation)


class Ring(struct.PyTreeNode):
    """Circular buffers of one width, end to end. A cursor points at its line's oldest slot."""

    buffer: Float[Array, "slots batch width"]
    cursors: Int[Array, " lines"]
    lines: tuple[Line, ...] = struct.field(pytree_node=False)

    @classmethod
    def empty(cls, lines: Sequence[Line], like: Features) -> "Ring":
        shape = (sum(line.slots for line in lines), like.shape[0], like.shape[2])
        require_room("a stream's state", shape, "use fewer rows, or smaller dilations")
        return cls(jnp.zeros(shape, like.dtype), jnp.zeros(len(lines), jnp.int32), tuple(lines))

    def read(self, steps: int, age: Int[Array, " batch"]) -> list[list[Features]]:
        """For each line and lag, the stored inputs that the next `steps` steps will need."""
        taps = [[np.arange(min(steps, lag)) - lag for lag in line.lags] for line in self.lines]
        times = [np.concatenate(line) for line in taps]
        past = self.buffer.at[self._slots(times)].get(mode="promise_in_bounds")
        # Rather than clear a row's buffers when it is reset, ignore what is older than the row.
        current = np.concatenate(times)[:, None] >= -1 - age[None]
        past = jnp.where(current[..., None], past, 0)
        pieces = iter(lax.split(past, [len(tap) for line in taps for tap in line]))
        return [[next(pieces).swapaxes(0, 1) for _ in line] for line in taps]

    def write(self, inputs: Sequence[Features]) -> "Ring":
        steps = inputs[0].shape[1]
        times = [np.arange(max(steps - line.slots, 0), steps) for line in self.lines]
        newest = [x[:, -len(kept) :].swapaxes(0, 1) for x, kept in zip(inputs, times, strict=True)]
        buffer = self.buffer.at[self._slots(times)].set(
            jnp.concatenate(newest), mode="promise_in_bounds", unique_indices=True
        )
        return self.replace(buffer=buffer, cursors=lax.rem(self.cursors + steps, self._sizes))

    @property
    def _sizes(self) -> np.ndarray:
        return np.array([line.slots for line in self.lines], np.int32)

    def _slots(self, times: Sequence[np.ndarray]) -> Int[Array, " places"]:
        """The places in the buffer of each line's `times`, where 0 is the next step to come."""
        line = np.repeat(np.arange(len(times)), [len(t) for t in times])
        starts, sizes = (self._sizes.cumsum() - self._sizes)[line], self._sizes[line]
        ahead = (np.concatenate(times) % sizes).astype(np.int32)
        return starts.astype(np.int32) + lax.rem(self.cursors[line] + ahead, sizes)


def is_ring(node: object) -> TypeIs[Ring]:
    return isinstance(node, Ring)


class StreamState(struct.PyTreeNode):
    """All that a stack remembers between chunks. Treat it as an opaque pytree."""

    rings: dict[int, Ring]
    age: Int[Array, " batch"]


class DelayLines:
    """Serves the convolutions of one call with their history, in the order in which they ask."""

    def __init__(self, state: StreamState | None, rows: int, steps: int) -> None:
        self._state = state
        self._inputs: dict[int, list[tuple[Line, Features]]] = {}
        self._past = {}
        if state is not None:
            require_same_rows(state.age, rows)
            self._past = {width: ring.read(steps, state.age) for width, ring in state.rings.items()}

    def taps(self, x: Features, kernel_size: int, dilation: int) -> list[Features] | None:
        """Records `x` and returns its delayed copies, oldest first; None if there is no past."""
        line = Line(kernel_size, dilation, x.shape[2])
        if not line.slots:
            return [x]
        inputs = self._inputs.setdefault(line.width, [])
        inputs.append((line, x))
        if self._state is None:
            return None
        place, ring = len(inputs) - 1, self._state.rings.get(line.width)
        if ring is None or ring.lines[place : place + 1] != (line,):
            raise ValueError("the state comes from another model: pass state=None to start anew")
        steps = x.shape[1]
        delayed = [
            past if lag >= steps else jnp.concatenate([past, x[:, : steps - lag]], axis=1)
            for past, lag in zip(self._past[line.width][place], line.lags, strict=True)
        ]
        return [*delayed, x]

    def advanced(self, ages: Ages) -> StreamState:
        """The state after the chunk."""
        rings = {}
        for width, recorded in self._inputs.items():
            lines, inputs = zip(*recorded, strict=True)
            ring = Ring.empty(lines, inputs[0]) if self._state is None else self._state.rings[width]
            rings[width] = ring.write(inputs)
        return StreamState(rings, newest_age(ages))
