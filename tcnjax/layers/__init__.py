"""The causal convolution, the blocks made of it, and the timeline that they run on."""

from tcnjax.layers.blocks import Block, GatedBlock, KerasTCNBlock, PyTorchTCNBlock, TCNBlock
from tcnjax.layers.conv import CausalConv
from tcnjax.layers.delay_line import StreamState
from tcnjax.layers.dropout import Dropout
from tcnjax.layers.timeline import Timeline

__all__ = [
    "Block",
    "CausalConv",
    "Dropout",
    "GatedBlock",
    "KerasTCNBlock",
    "PyTorchTCNBlock",
    "StreamState",
    "TCNBlock",
    "Timeline",
]
