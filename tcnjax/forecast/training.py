"""Trains the forecaster's network on the common trainer."""

import tempfile

import jax
import numpy as np

from tcnjax.arrays import PyTree
from tcnjax.data import Source
from tcnjax.errors import Interrupted
from tcnjax.forecast.windows import Reader, Windows
from tcnjax.training import Adam, Config, Schedule
from tcnjax.training.fit import fit
from tcnjax.training.loop import Loop


def train(reader: Reader, ends: np.ndarray, seed: int, progress: bool) -> PyTree:
    """The variables that do best on the held-back steps before `ends`."""
    settings, network = reader.settings, reader.settings.network()
    middle = settings.training_ends(ends)
    splits = {
        "train": Windows(reader, np.zeros_like(ends), middle),
        "validation": Windows(reader, middle, ends, sampled=True),
    }
    source = Source(splits, network.head, "next")
    with tempfile.TemporaryDirectory(prefix="tcnjax-") as folder:
        config = Config(
            out=folder,
            seed=seed,
            steps=settings.steps,
            batch_size=settings.batch_size,
            validate_every=max(settings.steps // 12, 10),
            weight_norm=False,
            optimizer=Adam(4e-3, clip=1.0, weight_decay=settings.weight_decay),
            schedule=Schedule("cosine", warmup=settings.steps // 20),
        )
        try:
            run = fit(config, model=network, source=source, progress=progress, drive=_improve)
        except Interrupted:  # There is no folder to resume from.
            raise KeyboardInterrupt from None
    return {"params": jax.device_get(run.trained_params)}


def _improve(loop: Loop, progress: bool) -> None:
    """The network is of use untrained, so step 0 may turn out the best."""
    loop.validate()
    loop.run(progress)
