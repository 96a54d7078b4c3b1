"""The WaveNet of van den Oord et al. (2016), up to its last 1x1 convolution."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp

from tcnjax.arrays import Features, require_positive
from tcnjax.layers import limits
from tcnjax.layers.blocks import Block, GatedBlock
from tcnjax.models.stack import Stack, shallowest


class WaveNet(Stack):
    """An input projection, gated blocks, then ReLU, 1x1 and ReLU over their skip sum.

    A head supplies the last 1x1. Without `skip`, the last block's output stands in for the skip
    sum. `Stack` describes the other options.

    >>> WaveNet(layers=10, stacks=2).receptive_field
    2047

    Attributes:
        layers: Blocks in each stack.
        residual_channels: The width of the blocks, or one for each layer of a stack.
        skip_channels: The width of the skip sum and of the output.
    """

    layers: int = 10
    residual_channels: int | tuple[int, ...] = 32
    skip_channels: int = 128
    _: KW_ONLY
    kernel_size: int = 2
    gated: bool = True
    skip: bool = True
    block: type[Block] = GatedBlock

    def __post_init__(self) -> None:
        require_positive(skip_channels=self.skip_channels)
        limits.require_up_to(limits.MOST_LAYERS, layers=self.layers)
        if isinstance(self.residual_channels, Sequence):
            object.__setattr__(self, "residual_channels", tuple(self.residual_channels))
            if len(self.residual_channels) != self.layers:
                raise ValueError(
                    f"{len(self.residual_channels)} residual_channels do not fit {self.layers} "
                    "layers: give one width, or one for each layer of a stack"
                )
        super().__post_init__()

    @classmethod
    def covering(cls, history: int, **options: Any) -> "WaveNet":
        """The WaveNet with the fewest layers whose receptive field is at least `history`."""
        return shallowest(lambda layers: cls(layers, **options), history)

    @property
    def widths(self) -> tuple[int, ...]:
        width = self.residual_channels
        return width if isinstance(width, tuple) else (width,) * self.layers

    def with_width(self, width: int) -> "WaveNet":
        residual, skip = self._scaled((self.residual_channels, self.skip_channels), width)
        return self.clone(residual_channels=residual, skip_channels=skip)

    def _with_levels(self, levels: int) -> "WaveNet":
        return self.clone(layers=levels, residual_channels=self.first_width, dilations=None)

    @property
    def _reads_last_output(self) -> bool:
        return not self.skip

    def _project(self, x: Features) -> Features:
        return self.pointwise(self.first_width, "input")(x)

    def _combine(self, x: Features, skips: Sequence[Features]) -> Features:
        # The sum of a 1x1 convolution a block is one product over all their features.
        features = jnp.concatenate(skips, axis=2) if self.skip else x
        total = self.activate(self.pointwise(self.skip_channels, "skip")(features))
        return self.activate(self.pointwise(self.skip_channels, "output")(total))
