"""Predictions of the runs that were not trained on recordings."""

import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from tcnjax.arrays import PyTree, require_tokens
from tcnjax.batch import Batch
from tcnjax.heads import Prediction
from tcnjax.inference import Predictor
from tcnjax.interop.subject import Subject
from tcnjax.prediction.results import Results
from tcnjax.training import Run


def for_arrays(run: Run) -> tuple[int, Predictor]:
    """How many channels the raw inputs have, one if they are tokens, and a predictor for them."""
    subject = Subject.of(run, None)
    example, conditioning = subject.example()
    if conditioning is not None:
        raise ValueError("the run needs more than x, such as a speaker: give its own kind of files")
    scaler, are_tokens = subject.scaler, example.ndim == 2

    def encode(raw: np.ndarray) -> np.ndarray:
        if are_tokens:
            vocabulary = getattr(run.model.encoder, "vocabulary", 0) or run.model.head.size
            require_tokens(raw, vocabulary)  # type: ignore[arg-type]
            return raw[:, 0].astype(np.int32)
        if not np.isfinite(raw).all():
            raise ValueError("x holds NaN or infinity, which this run cannot read: fill those in")
        if scaler.order is not None and len(raw) != len(scaler.order):
            raise ValueError(f"this run reads {len(scaler.order)} steps, not {len(raw)}")
        return np.asarray(scaler.inputs(raw[None].astype(np.float32)))[0]  # type: ignore[arg-type]

    def describe(prediction: Prediction) -> dict[str, Array]:
        return {"prediction": subject.in_raw_units(prediction).point()}

    channels = 1 if are_tokens else example.shape[2]
    new = Predictor(run.model, run.variables, encode, describe)
    return channels, run.predictors.setdefault("arrays", new)


def of_own_format(run: Run, path: Path) -> Results:
    """A row for each target of the files, or of their test set if they come split."""
    if not hasattr(run.config.data, "path"):
        raise ValueError(f"this run reads only arrays, not {path}: give an .npz that holds x")
    data: Any = run.config.with_data_at(path).data
    as_new = run.codec | {"digest": ""}  # Or the run's own data would be cut to its test split.
    source = data.load(run.config.data_seed, as_new).fitted(run.model.body, run.model.head)
    split = "test" if "test" in source.splits else "validation"
    point = functools.partial(_point, run.model, run.variables)
    found: dict[str, list[np.ndarray]] = {"prediction": [], "target": []}
    for batch in source.evaluation_batches(split, run.config.batch_size):
        found["prediction"].append(np.asarray(point(batch))[batch.weights > 0])
        found["target"].append(batch.targets[batch.weights > 0])
    arrays = {name: np.concatenate(parts) for name, parts in found.items()}
    if spellings := run.codec.get("words") or run.codec.get("vocabulary"):
        arrays = {name: np.array(list(spellings))[tokens] for name, tokens in arrays.items()}
    return Results(arrays, arrays["target"].shape[:1])


@functools.partial(jax.jit, static_argnums=0)
def _point(model: Any, variables: PyTree, batch: Batch) -> Array:
    return model.apply(variables, batch, method="for_targets").point()
