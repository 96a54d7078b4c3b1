"""The trading days of Sun's "Daily News for Stock Market Prediction", and their splits."""

import dataclasses
import datetime
import html
import re
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

type Split = Literal["train", "validation", "test"]

WINDOW = 10
"""How many earlier trading days a network reads."""

_YEARS: dict[Split, tuple[int, int]] = {
    "train": (datetime.MINYEAR, 2013),
    "validation": (2014, 2014),
    "test": (2015, datetime.MAXYEAR),
}


@dataclasses.dataclass(frozen=True, eq=False)
class Market:
    """A row for each trading day, oldest first.

    Attributes:
        returns: The change from the close before to this day's close, in percent.
        headlines: `(days, ranks)` strings from that same day, of which a few are empty.
    """

    dates: pd.DatetimeIndex
    returns: np.ndarray
    headlines: np.ndarray

    @classmethod
    def read(cls, folder: Path) -> "Market":
        prices_file = folder / "upload_DJIA_table.csv"
        news_file = folder / "Combined_News_DJIA.csv"
        closes = pd.to_numeric(_by_date(prices_file, "Adj Close").iloc[:, 0], errors="coerce")
        news = _by_date(news_file, r"Top\d+")
        if len(bad := closes.index[~(np.isfinite(closes) & (closes > 0))]):
            raise ValueError(f"{prices_file} has no positive Adj Close for {bad[0]:%Y-%m-%d}")
        if len(odd := closes.index.symmetric_difference(news.index)):
            raise ValueError(f"{odd[0]:%Y-%m-%d} is in only one of {prices_file} and {news_file}")
        if not (news != "").any(axis=None):
            raise ValueError(f"{news_file} has no headlines")
        returns = 100 * closes.pct_change().to_numpy()
        market = cls(news.index[1:], returns[1:], news.map(_plain).to_numpy(object)[1:])
        for split in _YEARS:
            if not len(market.days(split)):
                raise ValueError(
                    f"{folder} has no {split} days: it must run from before 2014 into 2015"
                )
        return market

    @property
    def rose(self) -> np.ndarray:
        return self.returns > 0

    def days(self, split: Split) -> np.ndarray:
        """The rows that a split predicts. Each has a whole window before it."""
        first, last = _YEARS[split]
        rows = np.flatnonzero((first <= self.dates.year) & (self.dates.year <= last))
        return rows[rows >= WINDOW]

    def test_day(self, date: datetime.date | None) -> int:
        """The row of a test day: by default, the one with the largest move."""
        rows = self.days("test")
        if date is None:
            return int(rows[np.abs(self.returns[rows]).argmax()])
        dates = list(self.dates[rows].date)
        if date not in dates:
            raise ValueError(
                f"{date} is not a test day: those are the trading days from {dates[0]} to "
                f"{dates[-1]}, and the nearest is {min(dates, key=lambda d: abs(d - date))}"
            )
        return int(rows[dates.index(date)])


def _by_date(file: Path, columns: str) -> pd.DataFrame:
    """The columns whose names match a pattern, as text, oldest first."""
    try:
        table = pd.read_csv(file, dtype=str, keep_default_na=False)
        chosen = table.filter(regex=f"^{columns}$")
        if "Date" not in table or chosen.empty:
            raise ValueError(f"it needs rows with the columns Date and {columns}")
        dates = pd.DatetimeIndex(pd.to_datetime(table["Date"], format="%Y-%m-%d"))
        if dates.hasnans or dates.has_duplicates:
            raise ValueError("each row needs a date of its own")
    except ValueError as error:
        raise ValueError(f"cannot read {file}: {str(error).splitlines()[0]}") from error
    return chosen.set_axis(dates).sort_index()


def _plain(headline: str) -> str:
    """Undoes the `b'...'` around early headlines, its escapes, and those of HTML."""
    if wrapped := re.fullmatch(r"""b(['"])(.*)\1""", headline, re.DOTALL):
        headline = re.sub(r"\\[nrt]", " ", wrapped[2]).replace("\\'", "'")
    return " ".join(html.unescape(headline).split())
