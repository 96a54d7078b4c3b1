"""The configs that ship with the package. Each opens with a comment that describes it."""

import itertools
from pathlib import Path


def texts() -> dict[str, str]:
    """The TOML of each preset, by name."""
    folder = Path(__file__).with_name("configs")
    if not folder.is_dir():  # In a checkout, however tcnjax is installed, they lie beside it.
        folder = Path(__file__).parents[1] / "configs"
    files = sorted(folder.glob("*.toml"), key=lambda file: file.stem)
    return {file.stem: file.read_text("utf-8") for file in files}


def description(text: str) -> list[str]:
    comment = itertools.takewhile(lambda line: line.startswith("#"), text.splitlines())
    return [line.lstrip("# ") for line in comment]
