"""Recordings as a source, whose windows suit the model and whose scores are of whole recordings."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from tcnjax import heads
from tcnjax.batch import Total
from tcnjax.data.recordings import scores
from tcnjax.data.recordings.format import Format
from tcnjax.data.recordings.outputs import Outputs, Predict, Reader, joined
from tcnjax.data.recordings.recorded import all_targets, is_known
from tcnjax.data.recordings.splits import Splits
from tcnjax.data.recordings.windows import RecordingWindows
from tcnjax.data.source import Source
from tcnjax.models import Body

_WINDOW = 2048


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class RecordingSource(Source):
    """Its `splits` are windows over its `recordings`, cut anew by `fitted`.

    Attributes:
        labels: The run's classes, and then any that only new data has.
    """

    recordings: Splits
    form: Format
    labels: list[Any] | None
    config: Any

    def fitted(self, body: Body | None, head: heads.Head | None) -> "RecordingSource":
        length, context = self._window(body)
        units = None if self.form.classes else self.form.target_units(head or self.head)
        if isinstance(head, heads.LogisticMixture | heads.Bernoulli) and not self.form.classes:
            for part in self.recordings.values():  # A sample could miss the one out of range.
                head.fitted(partial(all_targets, part))
        training = {"balance": self.config.balance, "jitter": self.config.jitter}
        splits = {
            name: RecordingWindows(part, self.form, length, context, units, **training)
            for name, part in self.recordings.items()
        }
        return dataclasses.replace(self, splits=splits)

    def summarize(self, totals: Mapping[str, Total]) -> dict[str, float]:
        """Errors on the head's scale would pass for the user's, which `review` gives."""
        hidden = () if self.form.classes else ("mse", "mae", "nll")
        return super().summarize({k: total for k, total in totals.items() if k not in hidden})

    def review(
        self,
        result: dict[str, Any],
        head: heads.Head,
        predictor: Callable[..., Predict],
        earlier: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        reader = self.config.reader(self.form, head, earlier)
        predict, result = predictor(self.form.inputs, reader.describe), dict(result)
        for split in (name for name in ("validation", "test") if name in self.recordings):
            y, outputs = self.predicted(predict, split)
            known = is_known(y)
            y, outputs = y[known], {name: array[known] for name, array in outputs.items()}
            if split == "validation" and not self.labels:
                reader = reader.calibrated(outputs, y)
            found, details = self._score(y, outputs, reader)
            result[split] = result[split] | found
        usual = np.broadcast_to(self.form.usual, y.shape)
        if self.labels:
            name, (found, _) = "majority", scores.of_classes(y, usual, self.labels)
        else:
            name, (found, _) = "mean", scores.of_numbers(y, {"prediction": usual}, self.targets)
            details["interval"] = {"coverage": reader.coverage, "margin": reader.margin}
        result["baseline"] = result.get("baseline", {}) | {"name": name, **found}
        return result | {"report": {"split": split, **details}}

    def predicted(self, predict: Predict, split: str) -> tuple[np.ndarray, Outputs]:
        """The targets of a split and the outputs for them, end to end."""
        recordings = self.recordings[split]
        names = ["prediction"] if self.labels else ["prediction", "lower", "upper"]
        return all_targets(recordings), joined(predict, [each.x for each in recordings], names)

    @property
    def targets(self) -> list[str]:
        count = len(self.form.usual)
        return self.form.targets or (["y"] if count == 1 else [f"y{at}" for at in range(count)])

    def _score(self, y: np.ndarray, outputs: Outputs, reader: Reader) -> tuple[dict, dict]:
        if self.labels:
            return scores.of_classes(y, outputs["prediction"], self.labels)
        found = reader.in_units(outputs)
        if reader.margin is None:
            found = {"prediction": found["prediction"]}
        return scores.of_numbers(y, found, self.targets)

    def _window(self, body: Body | None) -> tuple[int, tuple[int, int]]:
        """Its length, and the context that a scored step needs before and after it."""
        longest = max(len(each.x) for part in self.recordings.values() for each in part)
        reach = (body.receptive_field or self.form.field) - 1 if body and self.form.per_step else 0
        length = self.config.window or max(_WINDOW, 2 * reach)
        if longest <= length:
            return longest, (0, 0)
        if length <= reach:
            raise ValueError(
                f"a window of {length:,} steps cannot hold the receptive field of {reach + 1:,}: "
                "raise data.window, or lower field"
            )
        ahead = -(-reach // 2) if body and body.reads_ahead else 0
        return length, (reach - ahead, ahead)
