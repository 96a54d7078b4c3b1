"""The models. Each sees the training years, is chosen on 2014, and predicts the test days."""

import itertools
import warnings
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from statsmodels.tsa.arima.model import ARIMA

import tcnjax
from experiments.finance import inputs
from experiments.finance.market import Market
from experiments.finance.news import News

_TCN = tcnjax.TCN((16, 16), kernel_size=3, dropout=0.2)
_CNN = tcnjax.TCN((16, 16), kernel_size=4, dropout=0.2, dilations=(1, 1), residual=False)
_LSTM = tcnjax.LSTM(width=24, dropout=0.2)

RECIPE = tcnjax.Config(
    steps=400,
    batch_size=32,
    validate_every=20,
    early_stopping=10,
    optimizer=tcnjax.training.Adam(learning_rate=2e-3),
)


class Network(NamedTuple):
    """A body, and the fields of `News` that it reads beside the returns."""

    body: tcnjax.models.Body
    reads: tuple[str, ...] = ()

    def rows(self, market: Market, news: News) -> np.ndarray:
        return inputs.daily_rows(market, [getattr(news, field) for field in self.reads])

    def train(self, market: Market, rows: np.ndarray, seed: int, out: Path) -> tcnjax.Run:
        """Returns the step with the lowest loss on 2014. A finished run is only read back."""
        encoder = inputs.NewsDay(ranks=market.headlines.shape[1]) if self.reads else None
        model = tcnjax.Model(self.body, tcnjax.heads.Categorical(2), encoder, readout="last")
        source = inputs.source(market, rows)
        return tcnjax.train(
            RECIPE, model=model, source=source, seed=seed, out=str(out), progress=False
        )


EXPLAINED = "TCN, prices, news and knowledge"
NETWORKS = {
    "LSTM": Network(_LSTM),
    "CNN": Network(_CNN),
    "TCN, prices": Network(_TCN),
    "TCN, prices and news": Network(_TCN, ("text",)),
    EXPLAINED: Network(_TCN, ("text", "knowledge")),
}


def calls_of(run: tcnjax.Run, rows: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Whether a network expects each day to rise."""
    prediction = jax.jit(run.model.apply)(run.variables, inputs.windows_before(days, rows))
    return np.asarray(prediction.point()) == 1


def arima_calls(market: Market, days: np.ndarray) -> np.ndarray:
    """The same from ARIMA(p, 1, q) with drift on the log of the index, for p and q up to 2."""
    changes = 100 * np.log1p(market.returns / 100)
    training, validation = changes[: market.days("train")[-1] + 1], market.days("validation")

    def one_day_ahead(p: int, q: int) -> np.ndarray:
        # Orders whose roots nearly cancel start badly or converge slowly. 2014 judges them.
        with warnings.catch_warnings(action="ignore"):
            return ARIMA(training, order=(p, 0, q)).fit().apply(changes).predict()

    forecasts = [one_day_ahead(p, q) for p, q in itertools.product(range(3), repeat=2) if p or q]
    return min(forecasts, key=lambda f: np.mean((f - changes)[validation] ** 2))[days] > 0
