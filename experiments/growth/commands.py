"""The command lines. Training is cut to a few steps, so that what grows with the data shows."""

from functools import partial
from pathlib import Path

from experiments.growth import inputs
from experiments.growth.cases import Command

type Words = list[object]

_FEW = ("--steps", 20)


def _always(words: Words, size: int, folder: Path) -> Words:
    return words


def _train(preset: str, data: inputs.Maker, size: int, folder: Path) -> Words:
    return ["train", preset, "--data", data(size, folder), *_FEW]


def _evaluate(rows: int, folder: Path) -> Words:
    return ["evaluate", inputs.segmenter(folder), "--data", inputs.sensors(rows, folder)]


def _predict(rows: int, folder: Path) -> Words:
    return ["predict", *_evaluate(rows, folder)[1:], "--out", "labels.csv"]


def _write(characters: int, folder: Path) -> Words:
    run = inputs.run("text", inputs.text(20_000, folder), folder)
    return ["generate", run, "--length", characters]


def _sing(seconds: int, folder: Path) -> Words:
    run = inputs.run("audio", inputs.sound(10, folder), folder)
    return ["generate", run, "--seconds", seconds, "--out", "x.wav"]


def _forecast(command: str, series: int, folder: Path) -> Words:
    return [command, inputs.sales(series, folder), "--horizon", 14, *_FEW]


def _analyze(steps: int, folder: Path) -> Words:
    few = ("--data.train-size", 64, "--data.validation-size", 32, "--data.test-size", 32)
    run = inputs.run("adding", None, folder, "--data.length", steps, *few)
    return ["analyze", run, "--out", "report.html"]


def _export(width: int, folder: Path) -> Words:
    run = inputs.run("segment", inputs.sensors(5000, folder), folder, "--body.channels", width)
    return ["export", run, "--out", "step.onnx", "--chunk", 50]


def _sweep(runs: int, folder: Path) -> Words:
    file = folder / f"sweep-{runs}.toml"
    file.write_text(f'preset = "sine"\nsteps = 20\n[sweep]\nseeds = {list(range(runs))}\n')
    return ["sweep", file]


def _doctor(devices: int, folder: Path) -> Words:
    return ["doctor", "adding", "--devices", devices, "--batch-size", devices]


CASES = [
    Command("tcnjax presets", partial(_always, ["presets"])),
    Command("tcnjax explore", partial(_always, ["explore", "--out", "explorer.html"])),
    Command("tcnjax doctor", _doctor, "devices", 4, 256),
    Command(
        "tcnjax train text", partial(_train, "text", inputs.text), "characters", 20_000, 3_000_000
    ),
    Command("tcnjax train audio", partial(_train, "audio", inputs.sound), "seconds", 10, 200),
    Command(
        "tcnjax train segment",
        partial(_train, "segment", inputs.sensors),
        "rows of CSV",
        5000,
        500_000,
    ),
    Command(
        "tcnjax train classify",
        partial(_train, "classify", inputs.gestures),
        "recordings",
        60,
        10_000,
    ),
    Command("tcnjax evaluate", _evaluate, "rows of CSV", 5000, 500_000),
    Command("tcnjax predict", _predict, "rows of CSV", 5000, 500_000),
    Command("tcnjax generate, text", _write, "characters", 100, 10_000),
    Command("tcnjax generate, sound", _sing, "seconds", 1, 3),
    Command("tcnjax forecast", partial(_forecast, "forecast"), "series", 1, 500),
    Command("tcnjax backtest", partial(_forecast, "backtest"), "series", 1, 500),
    Command("tcnjax analyze", _analyze, "steps", 30, 300),
    Command("tcnjax export", _export, "channels", 8, 24),
    Command("tcnjax sweep", _sweep, "runs", 1, 2),
]
