"""The delay lines of an exported step.

A ring buffer pays only where it is updated in place, and its cursors tie the rows together. Here
the delay lines shift instead, so a caller can zero, copy and regroup rows with no help from us.
"""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from tcnjax.arrays import Features, PyTree
from tcnjax.layers.delay_line import Line, is_ring


class Shift(struct.PyTreeNode):
    """Stands in for a `Ring`. Its lines lie end to end, each with its oldest slot first."""

    buffer: Float[Array, "batch slots width"]
    lines: tuple[Line, ...] = struct.field(pytree_node=False)

    def read(self, steps: int, age: Array) -> list[list[Features]]:
        """Ages need no heed, as a row is reset by zeroing it."""
        return [
            [self.buffer[:, end - lag : end - lag + min(steps, lag)] for lag in line.lags]
            for line, end in self._ends()
        ]

    def write(self, inputs: Sequence[Features]) -> "Shift":
        parts = []
        for (line, end), x in zip(self._ends(), inputs, strict=True):
            if (kept := line.slots - x.shape[1]) > 0:
                parts.append(self.buffer[:, end - kept : end])
            parts.append(x[:, -line.slots :])
        return self.replace(buffer=jnp.concatenate(parts, axis=1))

    def _ends(self) -> list[tuple[Line, int]]:
        ends = itertools.accumulate(line.slots for line in self.lines)
        return list(zip(self.lines, ends, strict=True))


def shifting(empty_state: PyTree) -> PyTree:
    """With a `Shift` for each `Ring`."""

    def convert(part: PyTree) -> PyTree:
        return Shift(part.buffer.swapaxes(0, 1), part.lines) if is_ring(part) else part

    return jax.tree.map(convert, empty_state, is_leaf=is_ring)
