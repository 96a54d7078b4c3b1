"""Folders whose names, such as `train` and `dev-clean`, say which split their files belong to."""

import re
from collections.abc import Sequence

_NAME = re.compile(
    r"((?P<train>train(ing)?)|(?P<validation>val(id(ation)?)?|dev)|(?P<test>test(ing)?))([-_].*)?",
    re.IGNORECASE,
)


def named_split(folder: str) -> str | None:
    match = _NAME.fullmatch(folder)
    return match and next(name for name, text in match.groupdict().items() if text)


def split_folders(files: Sequence[str]) -> list[str]:
    """The outermost such folder in each file's relative path, or "".

    They count only if one is for training and another is not, as a train may also be a vehicle.
    """
    found = [next(filter(named_split, file.split("/")[:-1]), "") for file in files]
    splits = set(map(named_split, found)) - {None}
    return found if "train" in splits and len(splits) > 1 else [""] * len(files)
