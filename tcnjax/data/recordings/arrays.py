"""Recordings from arrays: `x`, and perhaps `y`, `lengths` and `group`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tcnjax.data.examples import padded
from tcnjax.data.recordings.recorded import Recorded, Task, counted, group_name, shown
from tcnjax.disk_arrays import DiskArray, Excerpt

NAMES = ("x", "y", "lengths", "group", "groups")

_SWAPPED = "channels and time seem swapped, so give x.transpose(0, 2, 1)"


def from_arrays(
    arrays: Mapping[str, Any], task: Task | None, channels: int | None = None, wide: bool = False
) -> Recorded:
    """Checks that the arrays fit one another.

    Args:
        task: None to leave `y` unread.
        channels: How many a trained model reads.
        wide: Whether there may be more channels than steps.
    """
    if missing := [name for name in ("x", "y")[: 1 + bool(task)] if arrays.get(name) is None]:
        raise ValueError(
            f"the data has no array {missing[0]!r}, only {shown(list(arrays))}: give x as "
            "(examples, time, channels), and y to train or to score"
        )
    x, y, lengths = arrays["x"], arrays["y"] if task else None, arrays.get("lengths")
    if isinstance(x, list | tuple):
        x, y, lengths = _from_list(x, y, lengths)
    x = x if isinstance(x, DiskArray) else _unmasked(x)
    y = None if y is None else _unmasked(y)
    lone = _is_lone(x.shape, y, task, channels)
    given, x = x.shape, _with_three_axes(x, lone)
    if lone and y is not None:
        y = y[None] if y.shape[:1] == given[:1] else y
    count, steps, width = x.shape
    _require_channels(given, steps, width, channels)

    group = next((arrays[name] for name in NAMES[3:] if arrays.get(name) is not None), None)
    for name, array in (("y", y), ("lengths", lengths), ("group", group)):
        if array is not None and (found := len(np.atleast_1d(array))) != count:
            raise ValueError(
                f"x has {counted(count, 'example')} but {name} has {found:,}: the counts must "
                "be the same, with the examples along the first axis"
            )
    ends = np.full(count, steps) if lengths is None else _checked_lengths(lengths, x.shape)
    recorded = Recorded(
        [Excerpt(x, example, range(end)) for example, end in enumerate(ends.tolist())],
        [str(example) for example in range(count)],
        groups=None if group is None else _checked_groups(group),
        shape=(steps,) if lone else (count, steps),
    )
    if y is not None and task is not None:
        _add_targets(recorded, y, task, x.shape)
    is_settled = wide or channels or recorded.per_step or lengths is not None
    if width > steps and not is_settled:
        raise ValueError(
            f"x of shape {given} has {counted(steps, 'step')} of {width:,} channels: {_SWAPPED}; "
            "or if that is right, add --data.wide"
        )
    return recorded


def by_name(x: Any, channels: Sequence[str]) -> Any:
    """These columns of a data frame, or of each in a list. Anything else stays as it is."""
    if isinstance(x, list | tuple):
        return [by_name(part, channels) if hasattr(part, "columns") else part for part in x]
    if not hasattr(x, "columns"):
        return x
    from tcnjax.data.recordings.columns import named_channels  # Slow to import.
    from tcnjax.series.table import Table

    table = Table(x, "the frame")
    return table.numbers(named_channels(table, (), channels), "--channels")


def _from_list(x: Any, y: Any, lengths: Any) -> tuple[np.ndarray, Any, Any]:
    """From a list of recordings of any lengths."""
    parts = [_unmasked(part) for part in x]
    if not parts or not parts[0].ndim:
        return np.asarray(x), y, lengths
    if len({part.shape[1:] for part in parts}) > 1:
        raise ValueError(
            f"the recordings have shapes {shown([part.shape for part in parts], 3)}: give each "
            "as (time, channels) with the same channels, transposed if those two are swapped"
        )
    sizes = np.array([len(part) for part in parts])
    if not np.ptp(sizes):
        return np.stack(parts), y, lengths
    valid = np.arange(sizes.max()) < sizes[:, None]
    if isinstance(y, list | tuple) and len({np.shape(part) for part in y}) > 1:
        if [len(np.atleast_1d(part)) for part in y] != sizes.tolist():
            raise ValueError("x and y have different counts of steps: give a target for each")
        y = padded(np.concatenate([_unmasked(part) for part in y]), valid)
    return padded(np.concatenate(parts), valid), y, sizes if lengths is None else lengths


def _unmasked(values: Any) -> np.ndarray:
    if not np.ma.isMaskedArray(values):
        return np.asarray(values)
    is_real = values.dtype.kind == "f"
    return np.where(np.ma.getmaskarray(values), np.nan if is_real else None, values.data)  # type: ignore[arg-type]


def _is_lone(shape: tuple, y: np.ndarray | None, task: Task | None, channels: int | None) -> bool:
    """Whether `x` is one `(time, channels)` recording, as against `(examples, time)`."""
    if len(shape) != 2:
        return len(shape) == 1
    if channels is not None:
        return channels > 1 or shape[1] == 1
    return task == "segment" and y is not None and y.shape != shape


def _with_three_axes(x: Any, lone: bool) -> Any:
    if x.dtype == object:  # Only from Python, such as a frame of mixed types.
        x = x.astype(float)
    if x.dtype.kind not in "biuf" or not 0 < len(x.shape) <= 3 or 0 in x.shape:
        raise ValueError(
            f"x must be real numbers of shape (examples, time, channels), not {x.dtype} of shape "
            f"{x.shape}"
        )
    return x.reshape(((1,) * lone + x.shape + (1,))[:3])


def _require_channels(given: tuple, steps: int, width: int, channels: int | None) -> None:
    if channels not in (None, width):
        swap = _SWAPPED if len(given) == 3 else "channels and time seem swapped, so give x.T"
        raise ValueError(
            f"x of shape {given} has {counted(width, 'channel')}, but the run was trained on "
            f"{channels}: {swap if steps == channels else 'give the same ones, in the same order'}"
        )


def _checked_lengths(lengths: Any, shape: tuple[int, ...]) -> np.ndarray:
    ends = np.atleast_1d(lengths)
    if ends.ndim != 1 or ends.dtype.kind not in "iuf" or (ends % 1 != 0).any() or ends.min() < 1:
        raise ValueError("lengths must be a whole number of 1 or more for each example")
    if ends.max() > shape[1]:
        fix = _SWAPPED if ends.max() <= shape[2] else "count the steps of each example"
        raise ValueError(f"lengths go up to {ends.max()}, but x has {shape[1]} steps: {fix}")
    return ends.astype(int)


def _checked_groups(group: Any) -> list[str]:
    groups = np.atleast_1d(group)
    if groups.size != len(groups):
        raise ValueError(f"group has shape {groups.shape}: give one value for each example")
    names = groups.ravel().astype(str).tolist()
    if blank := [at for at, name in enumerate(names) if name in ("", "nan", "None", "<NA>")]:
        raise ValueError(f"example {blank[0]} has no group: give every example one")
    return list(map(group_name, names))


def _add_targets(recorded: Recorded, y: np.ndarray, task: Task, shape: tuple[int, ...]) -> None:
    y = np.atleast_1d(y)
    if task != "regress" and y.ndim > 1 and y.shape[-1] == 1:
        y = y[..., 0]
    recorded.per_step = y.ndim > 1 and y.shape[1] == shape[1]
    if task == "classify":
        fits = y.ndim == 1
        fix = "give one label an example, not one-hot; or for one a step, use the segment preset"
    elif task == "segment":
        fits = y.ndim == 2 and recorded.per_step
        fix = "give one label a step; or for one an example, use the classify preset"
    else:
        fits = y.ndim <= 2 + recorded.per_step
        fix = "give one or more numbers for each example, or for each step"
    if not fits:
        swapped = task != "classify" and y.ndim > 1 and y.shape[1] == shape[2] != shape[1]
        raise ValueError(
            f"y of shape {y.shape} does not fit x of shape {shape}: {_SWAPPED if swapped else fix}"
        )
    if recorded.per_step:
        y = y[np.arange(shape[1]) < recorded.lengths[:, None]]
    if task == "regress":
        recorded.y = _numbers(y).reshape(len(y), -1)
    elif y.dtype == object:
        places: dict[Any, int] = {}
        recorded.y = np.array([places.setdefault(label, len(places)) for label in y])
        recorded.labels = list(places)
    else:
        labels, recorded.y = np.unique(y, return_inverse=True)
        recorded.labels = labels.tolist()


def _numbers(y: np.ndarray) -> np.ndarray:
    try:
        numbers = y.astype(float)
    except (ValueError, TypeError) as error:
        raise ValueError(f"y is not numbers ({error}): use classify or segment") from None
    if np.isinf(numbers).any():
        raise ValueError("y holds an infinite number: correct it, or make it NaN to leave it out")
    return numbers
