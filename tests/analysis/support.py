"""A user's own models, which know nothing of tcnjax, and a small one of ours with its loss."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

import tcnjax
from tcnjax import heads, weight_norm
from tests.support import normal, randomized


class Own(nn.Module):
    """`bumps` are added by hand where the probes should find the same places by themselves."""

    @nn.compact
    def __call__(self, tokens, bumps=(0, 0, 0)):
        x = nn.Embed(7, 3, name="embed")(tokens) + bumps[0]
        x = nn.remat(nn.Conv)(4, (3,), padding="CAUSAL", name="conv")(x) + bumps[1]
        x = nn.RNN(nn.GRUCell(2, parent=None), name="rnn")(nn.relu(x)) + bumps[2]
        return nn.Dense(2, name="out")(x)


TOKENS = np.random.default_rng(0).integers(7, size=(3, 6))
OWN = randomized(Own(), TOKENS)
BUMPS = tuple(jnp.zeros((3, 6, width)) for width in (3, 4, 2))

MODEL = tcnjax.Model(tcnjax.TCN((3, 3), kernel_size=2, gated=True), heads.SquaredError(1))
_MASK = np.arange(7)[None] < np.array([[7], [4], [7], [5], [6], [7]])
BATCH = tcnjax.Batch(
    np.where(_MASK[..., None], normal(6, 7, 2), np.nan).astype(np.float32),
    normal(6, 7, 1) + 2,
    np.float32([[1], [2], [0], [1], [0.5], [1]]) * np.ones((6, 7), np.float32),
    _MASK,
)
PARAMS = jax.jit(weight_norm.split)(randomized(MODEL, normal(1, 7, 2))["params"])


def loss(params, batch):
    return MODEL.apply({"params": weight_norm.fold(params)}, batch, method="loss")


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)]).astype(np.float64)


def by_lag(jacobian):
    """From `d y[row, channel] / d x[row, time, channel]`."""
    rows = np.arange(len(jacobian))
    own = np.asarray(jacobian, np.float64)[rows, :, rows]
    return np.sqrt((own**2).sum(axis=(1, 3))).mean(axis=0)[::-1]
