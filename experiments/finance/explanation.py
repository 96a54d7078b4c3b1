"""Which days and which headlines one prediction was made from."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array

import tcnjax
from experiments.finance import inputs
from experiments.finance.market import WINDOW, Market
from tcnjax import analysis


class Explanation(NamedTuple):
    """The arrays lead with the days before `day`, oldest first.

    Parts are integrated gradients from an average day, and raise the log-odds of the call.
    """

    day: int
    says_up: bool
    probability: float
    grad_cam: np.ndarray
    return_parts: np.ndarray
    headline_parts: np.ndarray

    @property
    def days(self) -> range:
        return range(self.day - WINDOW, self.day)

    def top_headlines(self, market: Market, count: int) -> list[tuple[int, int, float]]:
        """The day, rank and part of those that moved the call most, for it or against it."""
        found = [
            (self.days[step], rank, float(part))
            for (step, rank), part in np.ndenumerate(self.headline_parts)
            if part and market.headlines[self.days[step], rank]
        ]
        return sorted(found, key=lambda headline: -abs(headline[2]))[:count]


def explain(run: tcnjax.Run, market: Market, rows: np.ndarray, day: int) -> Explanation:
    def odds_of_a_rise(x: Array) -> Array:
        logits = run.model.apply(run.variables, x).logits  # type: ignore[union-attr]
        return logits[:, 1] - logits[:, 0]

    window = inputs.windows_before(np.array([day]), rows)
    odds = jax.jit(odds_of_a_rise)(window).item()

    def odds_of_the_call(x: Array) -> Array:
        return odds_of_a_rise(x) * (1 if odds > 0 else -1)

    # Later layers mix the days: the last block's map would only ever light the newest.
    grad_cam = analysis.grad_cam(odds_of_the_call, window, layer="encoder").to_numpy()[0]
    parts = analysis.integrated_gradients(odds_of_the_call, window).to_numpy()[0]
    returns, headlines = inputs.taken_apart(parts, market.headlines.shape[1])
    probability = float(1 / (1 + np.exp(-abs(odds))))
    return Explanation(day, odds > 0, probability, grad_cam, returns[:, 0], headlines.sum(axis=2))
