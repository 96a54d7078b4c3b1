"""Temporal convolutional networks and WaveNet in JAX and Flax.

Names load on first use, so importing the package touches no device and sets no flag.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tcnjax import (
        analysis,
        checks,
        data,
        forecast,
        heads,
        hosts,
        interop,
        layers,
        models,
        mu_law,
        prediction,
        series,
        streaming,
        training,
        weight_norm,
    )
    from tcnjax.batch import Batch
    from tcnjax.decode import generate, generate_chunks
    from tcnjax.forecast import Forecaster
    from tcnjax.models import GRU, LSTM, RNN, TCN, Autoregressive, Model, Transformer, WaveNet
    from tcnjax.prediction import predict
    from tcnjax.reports.gradients import analyze
    from tcnjax.runner import sweep, train
    from tcnjax.streaming import Stream
    from tcnjax.synthesis import synthesize
    from tcnjax.training import Config, Run, load, register

_HOMES = {
    "Autoregressive": "models",
    "Batch": "batch",
    "Config": "training",
    "Forecaster": "forecast",
    "GRU": "models",
    "LSTM": "models",
    "Model": "models",
    "RNN": "models",
    "Run": "training",
    "Stream": "streaming",
    "TCN": "models",
    "Transformer": "models",
    "WaveNet": "models",
    "analyze": "reports.gradients",
    "generate": "decode",
    "generate_chunks": "decode",
    "load": "training",
    "predict": "prediction",
    "register": "training",
    "sweep": "runner",
    "synthesize": "synthesis",
    "train": "runner",
}

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "TCN",
    "Autoregressive",
    "Batch",
    "Config",
    "Forecaster",
    "Model",
    "Run",
    "Stream",
    "Transformer",
    "WaveNet",
    "analysis",
    "analyze",
    "checks",
    "data",
    "forecast",
    "generate",
    "generate_chunks",
    "heads",
    "hosts",
    "interop",
    "layers",
    "load",
    "models",
    "mu_law",
    "predict",
    "prediction",
    "register",
    "series",
    "streaming",
    "sweep",
    "synthesize",
    "train",
    "training",
    "weight_norm",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"tcnjax.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"tcnjax.{name}")
    raise AttributeError(f"module 'tcnjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
