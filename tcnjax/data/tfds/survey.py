"""What must be known before the first batch, gathered without holding the records."""

import dataclasses
import hashlib
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tcnjax.data.tfds.records import Feature, Records, Value

_SCALER_RECORDS = 10_000


@dataclasses.dataclass
class Column:
    """What one feature holds, over all splits.

    Attributes:
        lengths: For each split, the steps in each record.
        labelled: The splits that have a value of 0 or more. TFDS marks a missing label with -1.
        unended: For each split, whether each text lacks a line end.
        lines: How many line ends the texts have.
    """

    feature: "Feature"
    lengths: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    unended: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    low: float = math.inf
    high: float = -math.inf
    labelled: set[str] = dataclasses.field(default_factory=set)
    characters: set[str] = dataclasses.field(default_factory=set)
    lines: int = 0

    def add(self, split: str, start: int, values: list["Value"]) -> bytes:
        """Takes in the records from `start` on, and returns their contents for the digest."""
        places = slice(start, start + len(values))
        self.lengths[split][places] = [len(value) for value in values]
        if self.feature.is_text:
            self.unended[split][places] = [not value.endswith("\n") for value in values]
            text = "".join(values)
            self.characters.update(text)
            self.lines += text.count("\n")
            return text.encode()
        numbers = np.concatenate(values)
        if not np.isfinite(numbers).all():
            row = start + next(i for i, v in enumerate(values) if not np.isfinite(v).all())
            raise ValueError(
                f"{self.feature.name} is not finite in {split} record {row}: fill in or drop it"
            )
        if numbers.size:
            low, high = float(numbers.min()), float(numbers.max())
            self.low, self.high = min(self.low, low), max(self.high, high)
            self.labelled |= {split} if high >= 0 else set()
        return numbers.tobytes()


def survey(splits: Mapping[str, "Records"]) -> tuple[list[Column], str]:
    """Reads every record once. Returns a column for each feature, and the data's digest."""
    columns = [Column(feature) for feature in next(iter(splits.values())).features]
    # One checksum a column, so that the size of a chunk does not matter.
    checksums = [hashlib.sha256() for _ in columns]
    for split, records in splits.items():
        for column in columns:
            column.lengths[split] = np.zeros(len(records), np.int64)
            column.unended[split] = np.zeros(len(records), bool)
        start = 0
        for chunk in records.chunks(np.arange(len(records))):
            for column, checksum, values in zip(columns, checksums, chunk, strict=True):
                checksum.update(column.add(split, start, values))
            start += len(chunk[0])
        for column, checksum in zip(columns, checksums, strict=True):
            checksum.update(split.encode() + column.lengths[split].tobytes())
    return columns, hashlib.sha256(b"".join(c.digest() for c in checksums)).hexdigest()


def fit_scaler(records: "Records", members: np.ndarray) -> dict[str, list[float]]:
    """Each input channel's mean and deviation, over an even sample of the `members`."""
    sample = np.sort(members)[:: math.ceil(len(members) / _SCALER_RECORDS)]
    count, mean, squares = 0, np.zeros(1), np.zeros(1)
    for inputs, *_ in records.chunks(sample):
        # Chan's update, which stays exact for data far from zero.
        values = np.concatenate(inputs, dtype=np.float64)
        shift, share = values.mean(axis=0) - mean, len(values) / (count + len(values))
        squares = squares + values.var(axis=0) * len(values) + shift**2 * count * share
        count, mean = count + len(values), mean + shift * share
    deviation = np.sqrt(squares / count)
    varies = deviation > 1e-9 * np.abs(mean)
    return {"mean": mean.tolist(), "scale": np.where(varies, deviation, 1.0).tolist()}
