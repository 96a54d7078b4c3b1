"""Long columns as small integer codes, worked on a piece at a time to bound the memory."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

PIECE = 1 << 20


def pieces(length: int) -> Iterator[slice]:
    return (slice(start, start + PIECE) for start in range(0, max(length, 1), PIECE))


def narrow(codes: np.ndarray) -> np.ndarray:
    """In the smallest signed type that holds them."""
    return codes.astype(np.min_scalar_type(-int(codes.max(initial=0)) - 1))


def count_to(count: int) -> np.ndarray:
    return narrow(np.arange(count))


def ramps(sizes: np.ndarray) -> np.ndarray:
    """0 to `size - 1` for each size, end to end."""
    return np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)


def encode(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Codes and distinct values, of which a blank is one, in the order they first appear."""
    local, found = [], []
    for piece in pieces(len(column)):
        codes, values = column.iloc[piece].factorize(use_na_sentinel=False)
        local.append(narrow(codes))
        found.append(pd.Series(values, dtype=column.dtype))
    merged, distinct = pd.concat(found).factorize(use_na_sentinel=False)
    tables = np.split(narrow(merged), np.cumsum([len(values) for values in found]))
    codes = np.concatenate([table[local.pop(0)] for table in tables[:-1]])
    return codes, pd.Series(distinct, dtype=column.dtype)


def first(mask: np.ndarray | pd.Series) -> int:
    return int(np.argmax(np.asarray(mask)))


def as_text(values: pd.Series | pd.Index) -> pd.Series:
    """Each value as Python prints it, with "" for a blank."""
    cells = pd.Series(np.asarray(values, dtype=object), dtype=object)
    return cells.where(cells.notna(), "").astype("str")


def is_text(cells: pd.Series) -> np.ndarray:
    return cells.map(lambda cell: isinstance(cell, str)).to_numpy(bool)
