"""What each past value and each covariate adds to a forecast, by integrated gradients."""

import dataclasses
import operator

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.tree_util import Partial
from jaxtyping import Array

from tcnjax import hardware
from tcnjax.analysis import integrated_gradients
from tcnjax.arrays import PyTree
from tcnjax.decode import generate
from tcnjax.forecast.fitted import Fitted
from tcnjax.forecast.network import Network
from tcnjax.forecast.windows import Reader
from tcnjax.series import Panel

BASELINE = "baseline"

_call = jax.jit(operator.call, compiler_options=hardware.BRIEF_COMPILATION)


@dataclasses.dataclass(frozen=True)
class _CentralPath:
    """Its value at `step`. Unlike a closure it compares equal, and so is compiled only once."""

    network: Network
    step: int

    def __call__(self, variables: PyTree, given: tuple[Array, Array]) -> Array:
        x, marks = given
        observed, codes = marks[..., :1] > 0, marks[..., 1:]
        prompt = jnp.where(observed, x[..., :1], jnp.nan)[:, : -self.step]
        covariates = (x[..., 1:], codes) if x.shape[2] > 1 else None
        key = jax.random.key(0)
        path = generate(self.network, variables, key, prompt, self.step, conditioning=covariates)
        return path[:, -1, 0]


def explain(fitted: Fitted, panel: Panel, series: int, step: int) -> pd.DataFrame:
    """Splits the central path at `step`, in which each step's mean is fed back as its value.

    The baseline is a flat history at its own mean, usual numbers and no categories. The history
    is put in first, and then the covariates, whose effects are in units of its variation.
    """
    settings, reader = fitted.settings, Reader(panel, fitted.settings)
    one, ends = np.array([series]), panel.lengths[[series]]
    scaled = reader.scaled(reader.history(one, ends, settings.context))
    length, network = settings.context + step, settings.network().clone(central=True)
    numbers, codes = reader.inputs.take(one, ends + step - length, length)
    history = np.pad(scaled.values, ((0, 0), (0, step)), constant_values=np.nan)[..., None]
    observed = ~np.isnan(history)

    flat, history = observed * np.nanmean(history), np.nan_to_num(history)
    stages = np.block([[[flat, 0 * numbers]], [[history, 0 * numbers]], [[history, numbers]]])
    # One array, as `codes` may be empty.
    stages, marks = stages.astype(np.float32), np.concatenate([observed, codes], 2).repeat(2, 0)
    fn = Partial(_CentralPath(network, step), fitted.variables)
    parts = integrated_gradients(fn, (stages[1:], marks), stages[:-1], 1e-2).values.sum(axis=0)
    start = float(_call(fn, (stages[:-1], marks))[0])

    names = [panel.reading.target or "y", *reader.inputs.names]
    frame = pd.DataFrame(parts * scaled.unit.item(), np.arange(length)[::-1], names)
    frame = frame.T.groupby(level=0, sort=False).sum().stack().rename_axis(["input", "lag"])
    frame = frame[frame != 0].reset_index(name="attribution")
    frame["lag"] += settings.horizon * frame["input"].isin(panel.reading.past)
    base = {
        "input": BASELINE,
        "lag": 0,
        "attribution": (start * scaled.unit + scaled.center).item(),
    }
    return pd.concat([pd.DataFrame([base]), frame.iloc[::-1]], ignore_index=True)
