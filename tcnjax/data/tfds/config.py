"""The `[data]` table for a prepared set: which features to read, and which records go where."""

import dataclasses
import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from tcnjax.data.examples import Examples, Windows, length_buckets
from tcnjax.data.mnist import hold_out, step_order
from tcnjax.data.source import Codec, DataConfig, Source
from tcnjax.data.tfds.examples import Rows, Stream
from tcnjax.data.tfds.survey import fit_scaler, survey
from tcnjax.data.tfds.task import Task, count_tokens, infer_task

if TYPE_CHECKING:
    from tcnjax.data.tfds.records import Records

Parts = dict[str, tuple[str, np.ndarray]]
"""For each of our splits, the stored split that it draws on, and which of its records."""

_PREFIX = "tfds:"
_EXTRA = ("tensorflow_datasets", "array_record", "importlib_resources")
_SPLIT_NAMES = {
    "train": ("train",),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test",),
}


@dataclasses.dataclass(frozen=True)
class TFDS(DataConfig):
    """A set prepared by TensorFlow Datasets as ArrayRecord files, read by random access.

    Attributes:
        path: `tfds:NAME`, where the name may go on with `/CONFIG` and `:VERSION`.
        inputs: A feature's name. By default the first of the set's `supervised_keys`.
        targets: By default the second. With none, or the same as `inputs`, the next step is
            predicted.
        data_dir: By default `TFDS_DATA_DIR`, or else `~/tensorflow_datasets`.
        validation_size: How many training records to hold out, if the set has no validation
            split. By default a tenth.
        standardize: Whether to give real inputs the training data's zero mean and unit variance.
        permuted: Whether to read the steps in one random order, fixed by the data seed.
        length: Joins the records end to end, and predicts the next step in windows this long.
        context: How many steps at the start of a window are read but not scored.
    """

    path: str | None = None
    inputs: str | None = None
    targets: str | None = None
    data_dir: str | None = None
    validation_size: int | None = None
    standardize: bool = True
    permuted: bool = False
    length: int | None = None
    context: int = 0

    def __post_init__(self) -> None:
        if self.length is not None and self.length < 1:
            raise ValueError(f"length must be 1 or more, not {self.length}")
        if not 0 <= self.context < (self.length or 1):
            raise ValueError(f"context must be 0, or else less than length, not {self.context}")
        if self.data_dir is not None:
            # Absolute, so that a run finds its data from any working directory.
            object.__setattr__(self, "data_dir", str(Path(self.data_dir).expanduser().absolute()))

    def load(self, seed: int, codec: Codec | None = None) -> Source:
        stored, words = self._open()
        known = codec or {}
        columns, digest = survey(stored)

        def scaler() -> Codec:
            channels = columns[0].feature.channels
            if not self.standardize:
                return {"mean": [0.0] * channels, "scale": [1.0] * channels}
            split, members = self._parts(stored, seed)["train"]
            return fit_scaler(stored[split], members)

        task = infer_task(columns, known, words, scaler)
        if "classes" in task.codec:
            # Many sets keep their test labels secret.
            stored = {split: stored[split] for split in stored if split in columns[1].labelled}
        if known.get("digest", digest) != digest and stored:
            split = list(stored)[-1]
            parts = {"test": (split, np.arange(len(stored[split])))}
        else:
            parts = self._parts(stored, seed)
        codec = task.codec | {"digest": digest}
        if self.length is not None:
            codec.pop("stop", None)
        splits = self._examples(stored, parts, task, seed)
        return Source(splits, task.head, task.readout, count_tokens(codec), codec, _unit(task))

    def _open(self) -> tuple[dict[str, "Records"], list[str] | None]:
        """The stored splits under our names, and the names of the tokens if the set has them."""
        if self.path is None or not self.path.startswith(_PREFIX):
            raise ValueError(f"{self.path} names no TFDS set: pass --data {_PREFIX}NAME")
        if not all(importlib.util.find_spec(module) for module in _EXTRA):
            raise ValueError(f'{self.path} needs TensorFlow Datasets: pip install ".[tfds]"')
        from tcnjax.data.tfds import prepared, records

        builder = prepared.open_prepared(self.path.removeprefix(_PREFIX), self.data_dir)
        info = builder.info
        names = self._feature_names(list(records.feature_specs(info)), info.supervised_keys)
        features = [records.Feature.named(name, info) for name in names]
        if self.length is not None and (len(features) > 1 or self.permuted):
            raise ValueError(
                "data.length cuts windows to predict the next step, so it cannot go with a "
                "target or with data.permuted: set it to none"
            )
        filled = [name for name, split in info.splits.items() if split.num_examples]
        stored = {}
        for ours, aliases in _SPLIT_NAMES.items():
            if theirs := next((alias for alias in aliases if alias in filled), None):
                stored[ours] = records.Records(builder, theirs, features)
        if not stored:
            raise ValueError(f"{self.path} has the splits {filled}: prepare one named train")
        return stored, (info.metadata or {}).get("words")

    def _feature_names(self, available: list[str], supervised: Any) -> list[str]:
        """The inputs, and the targets if they are another feature."""
        keys = [key if isinstance(key, str) else None for key in supervised or (None, None)]
        inputs = self.inputs or keys[0] or (available[0] if len(available) == 1 else None)
        if inputs is None:
            raise ValueError(
                f"{self.path} does not say what its inputs are: "
                f"set data.inputs and data.targets to some of {', '.join(available)}"
            )
        return list(dict.fromkeys([inputs, self.targets or keys[1] or inputs]))

    def _parts(self, stored: Mapping[str, "Records"], seed: int) -> Parts:
        if "train" not in stored:
            raise ValueError(f"{self.path} has nothing to train on: prepare a split named train")
        parts = {split: (split, np.arange(len(stored[split]))) for split in stored}
        if "validation" not in stored:
            count = len(stored["train"])
            if count < 2:
                raise ValueError(f"{self.path} has one training record: add a validation split")
            size = max(count // 10, 1) if self.validation_size is None else self.validation_size
            kept, held_out = hold_out(seed, count, size)
            parts |= {"train": ("train", kept), "validation": ("train", held_out)}
        return {split: parts[split] for split in _SPLIT_NAMES if split in parts}

    def _examples(
        self, stored: Mapping[str, "Records"], parts: Parts, task: Task, seed: int
    ) -> dict[str, Examples]:
        lengths = np.concatenate(list(task.lengths.values()))
        ragged = lengths.min() < lengths.max()
        if self.permuted and ragged:
            raise ValueError(
                f"{self.path} has inputs of {lengths.min()} to {lengths.max()} steps: "
                "data.permuted needs one length, so set it to false"
            )
        # A range has a length, and takes no room.
        buckets = length_buckets(cast(Any, map(range, lengths))) if ragged else None
        order = step_order(seed, lengths[0]) if self.permuted else None

        def examples(split: str, members: np.ndarray) -> Examples:
            if self.length is None:
                steps = task.lengths[split][members]
                return Rows(stored[split], task, members, steps, buckets, order)
            members = np.sort(members)
            stream = Stream(stored[split], task, members, task.lengths[split][members])
            return Windows(cast(np.ndarray, stream), self.length, self.context)

        return {name: examples(*part) for name, part in parts.items()}


def _unit(task: Task) -> Literal["character", "word"] | None:
    if task.readout != "next":
        return None
    return "character" if "vocabulary" in task.codec else "word" if "words" in task.codec else None
