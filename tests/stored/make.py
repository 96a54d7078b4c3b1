"""Stores a new format's files once, with their outputs: `python -m tests.stored.make FOLDER`."""

import contextlib
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import tcnjax

WORDS = [a + b for a in "bcdfg" for b in "aeiou"]
SIGNAL = np.sin(np.arange(12 * 16 * 2).reshape(12, 16, 2) ** 1.5) * 3 + 20
TOKENS = np.arange(24).reshape(2, 12) % 11


def outputs(folder):
    """What users get from the files, by way of no random numbers but the forecaster's own."""
    words, signal = tcnjax.load(folder / "words"), tcnjax.load(folder / "signal", "last")
    forecaster = tcnjax.Forecaster.load(folder / "forecaster.zip", progress=False)
    forecasts = forecaster.predict(future=forecaster.template().assign(price=1.0))
    return {
        "words": words.model.apply(words.variables, TOKENS).log_prob(TOKENS),
        "signal": tcnjax.predict(signal, SIGNAL)["probability"],
        "forecasts": forecasts[["mean", "q0.1", "q0.9"]].to_numpy(),
    }


def make():
    Path("words.txt").write_text("\n".join(WORDS))
    small = {"steps": 20, "batch_size": 4, "progress": False}
    body = {"body.kind": "wavenet", "body.layers": 2, "body.residual_channels": 4}
    body |= {"body.skip_channels": 4, "data.path": "words.txt"}
    tcnjax.train(tcnjax.Config.load("names", body), out="words", **small)

    labels = np.where(SIGNAL[..., 0] > 21, "hot", "fine")
    config = tcnjax.Config.load("segment", {"body.channels": [4, 4]}, average=0.9)
    tcnjax.train(config, x=SIGNAL, y=labels, out="signal", **small)

    days = pd.date_range("2024-01-01", periods=42)
    history = pd.DataFrame({"unique_id": np.repeat(["a", "b"], 42), "ds": days.append(days)})
    history["price"] = 1 - np.arange(84) % 5 / 10
    history["y"] = SIGNAL.ravel()[:84] / history["price"]
    forecaster = tcnjax.Forecaster(3, steps=20, paths=100, progress=False)
    forecaster.fit(history, known="price").save("forecaster.zip")

    for file in [*Path().rglob("config.toml"), *Path().rglob("commit_success.txt")]:
        file.write_text(file.read_text().replace(f"{Path.cwd()}/", ""))
    for file in [*Path().rglob("*.png"), *Path().rglob(".lock")]:
        file.unlink()
    np.savez("outputs.npz", **outputs(Path()))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with contextlib.chdir(sys.argv[1]):
        make()
