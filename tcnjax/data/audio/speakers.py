"""Who speaks in each file, going by its folder or its name."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from tcnjax.data.split_folders import named_split

RULES = ("auto", "none", "folder")
UNNAMED = "unnamed"


def require_rule(rule: str) -> None:
    try:
        if rule in RULES or re.compile(rule).groups == 1:
            return
    except re.error:
        pass
    raise ValueError(
        f"speakers cannot be {rule!r}: use {', '.join(RULES)}, or a regular expression with one "
        "group for the file's name, such as '^([a-z]+)_'"
    )


def find(rule: str, root: Path, names: Sequence[str]) -> list[str] | None:
    """The speaker of each file, or None if there are none to tell apart."""
    if rule == "none":
        return None
    if rule == "folder":
        return [(root / name).parent.name for name in names]
    paths = [PurePosixPath(name) for name in names]
    if rule == "auto":
        return _by_folder(paths) or _by_word(paths)
    found = []
    for path in paths:
        if not (match := re.search(rule, path.name)) or not match[1]:
            raise ValueError(f"{rule!r} finds no speaker in {path}: change data.speakers")
        found.append(match[1])
    return found


def recognize(rule: str, root: Path, names: Sequence[str], known: Sequence[str]) -> list[str]:
    """As `find`, for a run that knows its speakers, and so can also pick out a single one."""
    found = find(rule, root, names)
    if rule != "auto" or (found and set(found) <= set(known)):
        return found or [UNNAMED] * len(names)
    mentioned = []
    for path in map(PurePosixPath, names):
        parts = (*path.parent.parts, *_words(path), root.name)
        mentioned.append(next((part for part in parts if part in known), UNNAMED))
    return found if found and UNNAMED in mentioned else mentioned


def adopt(known: Sequence[str], found: Sequence[str]) -> list[str]:
    """In fine-tuning, new speakers take over the ids of those who are absent."""
    present = set(found)
    if len(present) > len(known):
        raise ValueError(
            f"the data has {len(present)} speakers, and the run has room for {len(known)}: "
            "use fewer, or train afresh"
        )
    newcomers = iter(sorted(present - set(known)))
    return [name if name in present else next(newcomers, name) for name in known]


def _by_folder(paths: Sequence[PurePosixPath]) -> list[str] | None:
    """The highest level of folders that differ, those such as train and test aside."""
    folders = [[p for p in path.parent.parts if not named_split(p)] for path in paths]
    return next((list(level) for level in zip(*folders, strict=False) if len(set(level)) > 1), None)


def _by_word(paths: Sequence[PurePosixPath]) -> list[str] | None:
    """The first word that varies and recurs. One with digits is a take, a pitch or a chapter."""
    for words in zip(*map(_words, paths), strict=False):
        if 2 <= len(set(words)) <= len(words) / 2 and all(word.isalpha() for word in words):
            return list(words)
    return None


def _words(path: PurePosixPath) -> list[str]:
    return re.split(r"[-_. ]+", path.stem)
