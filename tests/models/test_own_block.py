"""A user's block inherits masks, resets, streaming and an exact field."""

import flax.linen as nn
import numpy as np
import pytest

import tcnjax
from tcnjax.layers import Block, CausalConv, TCNBlock
from tests.support import assert_close, compiled, normal, randomized


class Branches(Block):
    """Two convolutions side by side, one of them with a dilation of its own."""

    @nn.compact
    def __call__(self, x, timeline):
        near = CausalConv(self.features, 2)(x, timeline)
        far = CausalConv(self.features, self.kernel_size, self.dilation)(x, timeline)
        return self.add_residual(nn.LayerNorm()(near * nn.gelu(far)), x)


class Thinning(Block):
    thins = True

    @nn.compact
    def __call__(self, x, timeline):
        h = CausalConv(self.features, 2, 2 * self.dilation)(x, timeline)
        h = CausalConv(self.features, self.kernel_size, self.dilation)(h, timeline, thin=True)
        return self.add_residual(nn.gelu(h), timeline.thin(x))


class Rewritten(TCNBlock):
    """Inherits `thins = True` without honouring it."""

    @nn.compact
    def __call__(self, x, timeline):
        return nn.tanh(self.convolve(x, timeline, "conv"))


@pytest.mark.parametrize(("block", "field"), [(Branches, 15), (Thinning, 29), (Rewritten, 15)])
def test_own_block(block, field):
    body, x = tcnjax.TCN((4, 5, 5), block=block), normal(2, 34, 3)
    variables = randomized(body, x)
    run = compiled(body, variables)
    y = run(x)
    assert body.receptive_field == field
    tcnjax.checks.assert_receptive_field(run, x, field)
    tcnjax.checks.assert_causal(run, x)
    tcnjax.checks.assert_streams(run, compiled(body, variables, method="stream"), x)
    for last in (1, 3):
        assert_close(compiled(body, variables, last=last)(x), y[:, -last:])
    reset = np.broadcast_to(np.arange(34) == 20, (2, 34))
    assert_close(run(x, reset=reset)[:, 20:], run(x[:, 20:]))
