"""Puts the records' values at their steps, and deals with steps that have two rows or none."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd

from tcnjax.series.codes import first, pieces
from tcnjax.series.reading import Reading
from tcnjax.series.spans import Spans

SHARE_OF_RETURNS = 0.05


class Placing:
    """The series end to end, each with its history and `ahead` further steps.

    Attributes:
        zeros: The places without a row that `target` has read as zero.
    """

    def __init__(self, spans: Spans, ahead: np.ndarray, reading: Reading) -> None:
        self.spans, self.records, self.reading = spans, spans.records, reading
        self.sizes = spans.lengths + ahead
        self.bounds = np.append(0, self.sizes.cumsum())
        self.present = np.zeros(self.bounds[-1], bool)
        self.zeros, placed = np.zeros(0, int), 0
        for _, places in self._places(self.sizes):
            self.present[places] = True
            placed += len(places)
        self.repeats = placed - np.count_nonzero(self.present)
        if self.repeats and reading.duplicates is None:
            self._report_duplicate()

    def target(self, notes: list[str]) -> tuple[np.ndarray, Literal["zero", "unknown"] | None]:
        """The target, and what absent rows were taken to mean."""
        spans, meaning = self.spans, self.reading.absent
        target = self._floats(self.records.target, spans.lengths, self.reading.duplicates)
        if self.repeats:
            notes.append(
                f"Rows that repeat a time, merged by their {self.reading.duplicates}: "
                f"{self.repeats:,}."
            )
        holes, series = self._holes(target)
        absent = ~self.present[holes]
        if meaning == "zero":
            absent |= self.records.pivoted | (holes - self.bounds[series] >= spans.observed[series])
            target[holes[absent]] = 0
            self.zeros = holes[~self.present[holes]]
        elif meaning is None:
            # In a wide table a few blanks are gaps, but many suggest a pivoted sales export.
            doubtful = absent | (self.records.pivoted and len(holes) > 0.1 * len(target))
            if doubtful.any() and self._counts_without_zeros():
                self._ask(holes[doubtful])
            meaning = "unknown" if doubtful.any() else None
        if absent.any():
            notes.append(f"Steps that have no row, read as {meaning}: {absent.sum():,}.")
        if not absent.all():
            notes.append(f"Blank values of the target, read as unknown: {(~absent).sum():,}.")
        return target, meaning

    def covariate(self, values: Any, known: bool) -> np.ndarray | pd.Categorical:
        """From a value a record."""
        sizes = self.sizes if known else self.spans.lengths
        if isinstance(values, np.ndarray):
            return self._floats(values, sizes, "mean")
        codes = np.full(self.bounds[-1], -1, values.codes.dtype)
        for records, places in self._places(sizes):
            np.maximum.at(codes, places, values.codes[records])  # The same in any order of rows.
        return pd.Categorical.from_codes(codes, dtype=values.dtype)

    def _places(self, sizes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for piece, series, steps in self.spans.offsets():
            kept = np.flatnonzero((steps >= 0) & (steps < sizes[series]))
            yield piece.start + kept, (self.bounds[series] + steps)[kept]

    def _floats(self, values: np.ndarray, sizes: np.ndarray, merge: str | None) -> np.ndarray:
        flat = np.full(self.bounds[-1], np.nan, values.dtype)
        if self.repeats:
            records, places = map(np.concatenate, zip(*self._places(sizes), strict=True))
            # Sorted, because rounding makes a sum depend on the order of its terms.
            given = pd.Series(values[records], places).dropna().sort_values()
            merged = given.groupby(level=0).agg(merge)
            flat[merged.index] = merged
        else:
            for records, places in self._places(sizes):
                flat[places] = values[records]
        return flat

    def _holes(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The steps of history that have no value, and their series."""
        holes = np.flatnonzero(np.isnan(target))
        series = np.searchsorted(self.bounds, holes, side="right") - 1
        past = holes - self.bounds[series] < self.spans.lengths[series]
        return holes[past], series[past]

    def _counts_without_zeros(self) -> bool:
        """A few negative ones are returns."""
        values, returns = self.records.target, 0
        for part in map(values.__getitem__, pieces(len(values))):
            if ((part == 0) | (part % 1 > 0)).any():
                return False
            returns += int((part < 0).sum())
        return returns <= SHARE_OF_RETURNS * len(values)

    def _ask(self, holes: np.ndarray) -> None:
        before = next(
            int(records[first(places == holes[0] - 1)])
            for records, places in self._places(self.sizes)
            if (places == holes[0] - 1).any()
        )
        raise ValueError(
            f"the target is counts with no zeros, and {len(holes):,} of its steps are absent, the "
            f"first for {self.records.name(before)!r} after {self.records.when(before)!r} "
            f"({self.records.where(before)}): give --absent zero if nothing happened then, or "
            "--absent unknown if it was not recorded"
        )

    def _report_duplicate(self) -> None:
        records, places = map(np.concatenate, zip(*self._places(self.sizes), strict=True))
        at = first(pd.Series(places).duplicated())
        again, original = int(records[at]), int(records[first(places == places[at])])
        raise ValueError(
            f"{self.records.where(again)}: {self.records.when(again)!r} comes twice for "
            f"{self.records.name(again)!r}, first at {self.records.where(original)}: give "
            "--duplicates sum or --duplicates mean, or tell the series apart with --id"
        )
