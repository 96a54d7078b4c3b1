"""What the recurrent and Transformer bodies share."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from tcnjax.arrays import Conditioning, Features, Flags, PyTree, require_positive
from tcnjax.layers import limits, sequences
from tcnjax.layers.dropout import DropoutKind, require_dropout
from tcnjax.layers.timeline import Timeline
from tcnjax.models import calls
from tcnjax.models.body import Body


class BaselineState(NamedTuple):
    """What each layer carries, and the age of the newest step."""

    layers: tuple[PyTree, ...]
    age: Int[Array, " batch"]


class Baseline(Body):
    """Layers of one width, each of which carries a state of its own through a stream.

    Attributes:
        width: Of every layer, and of the output.
        dropout: The rate in training, on what each layer puts out.
        dropout_kind: Drop a channel for a whole row, or single elements.
    """

    width: int = 64
    layers: int = 1
    dropout: float = 0.0
    dropout_kind: DropoutKind = "element"

    def __post_init__(self) -> None:
        require_positive(width=self.width)
        limits.require_up_to(limits.MOST_LAYERS, layers=self.layers)
        require_dropout(self.dropout, self.dropout_kind)
        super().__post_init__()

    @property
    def first_width(self) -> int:
        return self.width

    def with_width(self, width: int) -> "Baseline":
        return self.clone(width=width)

    def __call__(
        self,
        x: Features,
        *,
        mask: Flags | None = None,
        reset: Flags | None = None,
        conditioning: Conditioning | None = None,
        last: int | None = None,
        train: bool = False,
        row_keys: Array | None = None,
    ) -> Features:
        x, timeline = calls.begin_whole(self, x, mask, reset, conditioning, last, train, row_keys)
        y, _ = self._forward(x, timeline, None, last)
        ages = timeline.ages
        return sequences.zero_padding(y, None if ages is None else ages[:, -y.shape[1] :] >= 0)

    def stream(
        self,
        x: Features,
        state: BaselineState | None = None,
        *,
        mask: Flags | None = None,
        reset: Flags | None = None,
        conditioning: Conditioning | None = None,
    ) -> tuple[Features, BaselineState]:
        x, timeline = calls.begin(x, mask, reset, conditioning)
        layers, age = state or ((None,) * self.layers, jnp.full(x.shape[0], -1))
        sequences.require_same_rows(age, x.shape[0])
        if len(layers) != self.layers:
            raise ValueError("the state comes from another model: pass state=None to start anew")
        ages = sequences.ages(x.shape, mask, reset, age)
        y, layers = self._forward(x, timeline.replace(ages=ages), layers, None)
        state = BaselineState(layers, sequences.newest_age(ages))
        return sequences.zero_padding(y, ages >= 0), state

    def empty_state(
        self, x: Features, *, conditioning: Conditioning | None = None
    ) -> BaselineState:
        layers, age = self.stream(x, conditioning=conditioning)[1]
        return BaselineState(jax.tree.map(jnp.zeros_like, layers), jnp.full_like(age, -1))

    def _forward(
        self, x: Features, timeline: Timeline, carried: tuple | None, last: int | None
    ) -> tuple[Features, tuple]:
        """The `last` outputs, and each layer's new state. Outside a stream, `carried` is None."""
        raise NotImplementedError
