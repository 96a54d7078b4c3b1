"""Configs, the trainer and the run folder."""

from tcnjax.errors import Interrupted
from tcnjax.training.config import Config
from tcnjax.training.optimizers import SGD, Adam, Optimizer, RMSprop, Schedule
from tcnjax.training.registry import register
from tcnjax.training.run import Run, load
from tcnjax.training.step import Learner, TrainState

__all__ = [
    "SGD",
    "Adam",
    "Config",
    "Interrupted",
    "Learner",
    "Optimizer",
    "RMSprop",
    "Run",
    "Schedule",
    "TrainState",
    "load",
    "register",
]
