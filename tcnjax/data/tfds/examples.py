"""Batches made from records as they are asked for."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tcnjax.batch import Batch
from tcnjax.data.examples import Examples
from tcnjax.data.tfds.task import Task

if TYPE_CHECKING:
    from tcnjax.data.tfds.records import Records


@dataclasses.dataclass(frozen=True, eq=False)
class Rows(Examples):
    """One example a record.

    Attributes:
        members: The records that belong to this split.
        lengths: The steps in each member, so that all hosts pad alike without reading it.
        buckets: The lengths that a batch may be padded to; None if all records have one length.
        order: The order in which to read the steps, for a permuted task.
    """

    records: "Records"
    task: Task
    members: np.ndarray
    lengths: np.ndarray
    buckets: Sequence[int] | None
    order: np.ndarray | None

    def __len__(self) -> int:
        return len(self.members)

    def take(self, indices: np.ndarray, rows: slice, rng: np.random.Generator | None) -> Batch:
        lengths = self.lengths[indices]
        longest = lengths.max()
        steps = np.arange(min(b for b in self.buckets or [longest] if b >= longest))
        valid = steps < lengths[rows, None]
        mask = valid if self.buckets else None
        columns = self.records.read(self.members[indices[rows]])
        inputs = self._arrange(self.task.inputs(columns[0]), valid)
        if self.task.readout == "next":
            # As in the file readers, a first token is scored and a first frame is not.
            scored = valid & (steps >= (0 if self.task.head.predicts_tokens else 1))
            return Batch(inputs, inputs, scored.astype(np.float32), mask)
        targets, scored = self.task.targets(columns[1]), valid[:, 0]
        if self.task.readout == "every":
            targets, scored = self._arrange(targets, valid), valid
        if self.task.head.predicts_tokens:
            targets, scored = targets.clip(min=0), scored & (targets >= 0)
        return Batch(inputs, targets, scored.astype(np.float32), mask)

    def _arrange(self, joined: np.ndarray, valid: np.ndarray) -> np.ndarray:
        if self.buckets is None:
            values = joined.reshape(valid.shape + joined.shape[1:])
            return values if self.order is None else values.take(self.order, axis=1)
        values = np.zeros(valid.shape + joined.shape[1:], joined.dtype)
        values[valid] = joined
        return values


@dataclasses.dataclass(frozen=True, eq=False)
class Stream:
    """Records end to end, indexed as `Windows` indexes an array. The fields are as in `Rows`."""

    records: "Records"
    task: Task
    members: np.ndarray
    lengths: np.ndarray

    @functools.cached_property
    def _ends(self) -> np.ndarray:
        return self.lengths.cumsum()

    def __len__(self) -> int:
        return int(self._ends[-1])

    def __getitem__(self, places: np.ndarray) -> np.ndarray:
        owners = np.searchsorted(self._ends, places, side="right")
        needed, which = np.unique(owners, return_inverse=True)
        joined = self.task.inputs(self.records.read(self.members[needed])[0])
        skipped = self._ends[needed] - self.lengths[needed].cumsum()
        return joined[places - skipped[which]]
