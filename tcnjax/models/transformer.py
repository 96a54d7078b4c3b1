"""The Transformer encoder of Vaswani et al. (2017), to compare a TCN with."""

from typing import Literal, get_args

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from tcnjax.arrays import Features, require_positive
from tcnjax.layers import attention
from tcnjax.layers.blocks import add_conditioning
from tcnjax.layers.conv import pointwise, relu
from tcnjax.layers.dropout import Dropout, DropoutKind
from tcnjax.layers.limits import require_room
from tcnjax.layers.timeline import Timeline
from tcnjax.models.baseline import Baseline

Norm = Literal["pre", "post"]
Positions = Literal["rotary", "sinusoidal", "none"]


class AttentionLayer(nn.Module):
    """Self-attention, then a feed-forward network. `Transformer` describes the options."""

    heads: int
    expansion: int
    norm: Norm
    positions: Positions
    causal: bool
    window: int | None
    dropout: float
    dropout_kind: DropoutKind

    @nn.compact
    def __call__(
        self, x: Features, timeline: Timeline, ages: Array, history: Array | None, streams: bool
    ) -> tuple[Features, Array | None]:
        """In a stream, `history` holds the keys and values within the window."""
        x, width = add_conditioning(self, x, timeline.conditioning), x.shape[2]
        channels = 2 * max(round(width / self.heads / 2), 1)
        parts = pointwise(3 * self.heads * channels, "attention")(self._before(x))
        parts = parts.reshape(*x.shape[:2], 3, self.heads, channels)
        queries, pairs = parts[:, :, 0], parts[:, :, 1:]
        if streams and self.window:
            if history is None:
                shape = (x.shape[0], self.window - 1, *pairs.shape[2:])
                require_room("a stream's state", shape, "use fewer rows, or a shorter window")
                history = jnp.zeros_like(pairs, shape=shape)
            pairs = jnp.concatenate([history, pairs], axis=1)
            history = pairs[:, x.shape[1] :]
        mixed = attention.attend(
            queries,
            pairs[:, :, 0],
            pairs[:, :, 1],
            ages,
            causal=self.causal,
            window=self.window,
            rotary=self.positions == "rotary",
        )
        x = self._after(x, pointwise(width, "merge")(mixed.reshape(*x.shape[:2], -1)), timeline)
        hidden = relu(pointwise(self.expansion * width, "expand")(self._before(x)))
        return self._after(x, pointwise(width, "contract")(hidden), timeline), history

    @nn.nowrap
    def _before(self, x: Features) -> Features:
        return nn.LayerNorm()(x) if self.norm == "pre" else x

    @nn.nowrap
    def _after(self, x: Features, branch: Features, timeline: Timeline) -> Features:
        x += Dropout(self.dropout, self.dropout_kind)(branch, timeline)
        return x if self.norm == "pre" else nn.LayerNorm()(x)


class Transformer(Baseline):
    """An input projection, then layers of self-attention and a feed-forward network.

    `norm="post", positions="sinusoidal"` is the original. `Baseline` describes the other options.

    >>> Transformer(width=32, layers=2, window=100).receptive_field
    199

    Attributes:
        heads: They share the width, rounded to an even number of channels each.
        expansion: The feed-forward network is so many times as wide.
        norm: Whether layer normalization comes before each branch or after its residual sum.
        causal: False lets every step see its whole sequence. It can then not stream or generate.
        window: How many steps a causal layer attends to, its own included. Streaming needs one.
            Unset, it is the length of the training sequences in a run, and unbounded elsewhere.
        class_token: Appends a learned token, whose output `last=1` returns.
    """

    layers: int = 2
    heads: int = 4
    expansion: int = 4
    norm: Norm = "pre"
    positions: Positions = "rotary"
    causal: bool = True
    window: int | None = None
    class_token: bool = False

    def __post_init__(self) -> None:
        require_positive(heads=self.heads, expansion=self.expansion)
        if self.window is not None:
            require_positive(window=self.window)
            if not self.causal:
                raise ValueError("only causal attention has a window: leave window unset")
        for name, choices in (("norm", Norm), ("positions", Positions)):
            if getattr(self, name) not in get_args(choices):
                raise ValueError(f"{name} must be one of {', '.join(get_args(choices))}")
        super().__post_init__()

    @property
    def receptive_field(self) -> int | None:
        return None if self.window is None else 1 + self.layers * (self.window - 1)

    @property
    def reads_ahead(self) -> bool:
        return not self.causal

    def fitted(self, steps: int) -> "Transformer":
        streams = self.causal and not self.class_token
        return self.clone(window=self.window or steps) if streams else self

    @nn.compact
    def _forward(
        self, x: Features, timeline: Timeline, carried: tuple | None, last: int | None
    ) -> tuple[Features, tuple]:
        self._require_possible(carried is not None, last)
        x = pointwise(self.width, "input")(x)
        ages = jnp.arange(x.shape[1])[None] if timeline.ages is None else timeline.ages
        if self.class_token:
            x, timeline, ages = self._append_token(x, timeline, ages)
        if self.positions == "sinusoidal":
            turns = attention.angles(ages, -(-self.width // 2))
            waves = jnp.stack([jnp.sin(turns), jnp.cos(turns)], axis=3).reshape(*ages.shape, -1)
            x += waves[..., : self.width].astype(x.dtype)
        shape = (self.heads, self.expansion, self.norm, self.positions, self.causal, self.window)
        histories = []
        for index, history in enumerate(carried or (None,) * self.layers):
            layer = AttentionLayer(*shape, self.dropout, self.dropout_kind, name=f"layer_{index}")
            x, history = layer(x, timeline, ages, history, streams=carried is not None)
            histories.append(history)
        x = x if last is None else x[:, -last:]
        return nn.LayerNorm(name="norm")(x) if self.norm == "pre" else x, tuple(histories)

    @nn.nowrap
    def _append_token(
        self, x: Features, timeline: Timeline, ages: Array
    ) -> tuple[Features, Timeline, Array]:
        """At the end, where it sees everything through a causal mask too."""
        token = self.param("token", nn.initializers.normal(0.02), (1, 1, self.width))
        x = jnp.concatenate([x, jnp.repeat(token, x.shape[0], axis=0).astype(x.dtype)], axis=1)
        conditioning = timeline.conditioning
        if conditioning is not None and conditioning.shape[1] > 1:
            conditioning = jnp.concatenate([conditioning, conditioning[:, -1:]], axis=1)
        ages = jnp.concatenate([ages, ages[:, -1:] + 1], axis=1)
        return x, timeline.replace(conditioning=conditioning), ages

    @nn.nowrap
    def _require_possible(self, streams: bool, last: int | None) -> None:
        if streams and not self.causal:
            raise ValueError("attention that is not causal cannot stream: set causal=True")
        if self.class_token and last != 1 and (streams or not self.is_initializing()):
            raise ValueError('a class token gives one output: use last=1, or the readout "last"')
        if streams and self.window is None:
            raise ValueError("a stream attends over a fixed number of steps: set a window")
