"""Probabilistic forecasts of many series."""

from tcnjax.forecast import metrics
from tcnjax.forecast.backtest import Backtest
from tcnjax.forecast.forecaster import Forecaster

__all__ = ["Backtest", "Forecaster", "metrics"]
