"""Recurrent bodies, to compare a TCN with."""

import math
from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from tcnjax.arrays import Features, require_positive
from tcnjax.layers.dropout import Dropout
from tcnjax.layers.recurrence import Cell, RecurrentLayer
from tcnjax.layers.timeline import Timeline
from tcnjax.models.baseline import Baseline


class Recurrent(Baseline):
    """Layers of one of Flax's cells. `Baseline` describes the other options.

    Each layer has a kernel and a bias from its input, and a kernel from its hidden state that
    starts orthogonal. They hold the gates side by side, in PyTorch's order.

    Attributes:
        timescale: The gates start out remembering for 1 to so many steps, spread over the units.
            Unset, it is the length of the training sequences in a run, and 10 elsewhere.
    """

    timescale: int | None = None

    cell: ClassVar[Cell]
    sequential: ClassVar[bool] = True
    # Which way each gate's bias moves to make a unit remember for longer.
    _remembering: ClassVar[tuple[int, ...]]

    def __post_init__(self) -> None:
        if self.timescale is not None:
            require_positive(timescale=self.timescale)
        super().__post_init__()

    @property
    def receptive_field(self) -> None:
        return None

    def fitted(self, steps: int) -> "Recurrent":
        return self.clone(timescale=self.timescale or steps)

    @nn.compact
    def _forward(
        self, x: Features, timeline: Timeline, carried: tuple | None, last: int | None
    ) -> tuple[Features, tuple]:
        carries = []
        for index, carry in enumerate(carried or (None,) * self.layers):
            layer = RecurrentLayer(self.cell, self.width, self._gate_biases, name=f"layer_{index}")
            x, carry = layer(x, timeline, carry)
            x = Dropout(self.dropout, self.dropout_kind)(x, timeline)
            carries.append(carry)
        return x if last is None else x[:, -last:], tuple(carries)

    @nn.nowrap
    def _gate_biases(self, key: Array, shape: tuple[int], dtype: Any) -> Array:
        """Chrono initialization (Tallec and Ollivier, 2018), but even in the log of the time."""
        log_steps = jnp.linspace(0, math.log(self.timescale or 10), self.width, dtype=dtype)
        return jnp.concatenate([sign * log_steps for sign in self._remembering])


class LSTM(Recurrent):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997), on `nn.LSTMCell`."""

    cell = Cell(nn.LSTMCell, ("i", "f", "g", "o"))
    _remembering = (-1, 1, 0, 0)


class GRU(Recurrent):
    """Gated recurrent units (Cho et al., 2014), on `nn.GRUCell`."""

    cell = Cell(nn.GRUCell, ("r", "z", "n"), hidden_bias=True)
    _remembering = (0, 1, 0)


class RNN(Recurrent):
    """A plain tanh recurrence, on `nn.SimpleCell`. It has no gates for `timescale` to set."""

    cell = Cell(nn.SimpleCell, ("",))
    _remembering = (0,)
