"""The small file that stands for a finished run: its config, its commit and its scores."""

import json
import tomllib
from pathlib import Path
from typing import Any

import jax
import numpy as np

import tcnjax

Record = dict[str, Any]


def file(folder: Path, name: str, seed: int | str) -> Path:
    return folder / f"{name}.seed-{seed}.json"


def write(run: tcnjax.Run, file: Path, **notes: Any) -> None:
    launches = run.folder.read_json("launches.json")
    config = tomllib.loads(run.config.to_toml())
    config["data"].pop("path", None)
    record = {
        **(run.result or {}),
        **notes,
        "commits": sorted({str(launch["software"]["tcnjax commit"]) for launch in launches}),
        "devices": f"{launches[-1]['devices']} x {launches[-1]['device_kind']}",
        "config": config,
        "validation_losses": {
            row["step"]: float(f"{row['validation']['loss']:.4g}")
            for row in run.metrics
            if "validation" in row
        },
    }
    if isinstance(run.config.data, tcnjax.data.Copy):
        record["test"]["recalled"] = recalled(run)
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def read(folder: Path, name: str) -> list[Record]:
    """One record for each seed."""
    files = sorted(folder.glob(str(file(Path(), name, "*"))))
    return [json.loads(each.read_text()) for each in files]


def recalled(run: tcnjax.Run) -> float:
    """The share of the copy task's test digits that come back right. Chance is an eighth."""
    model: Any = run.model
    digits = jax.jit(lambda variables, x: model.apply(variables, x, last=10).point())
    right = [
        (np.asarray(digits(run.variables, b.inputs)) == b.targets[:, -10:])[b.weights[:, -1] > 0]
        for b in run.source.evaluation_batches("test", 100)
    ]
    return float(np.concatenate(right).mean())
