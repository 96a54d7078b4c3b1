"""The progress bar."""

import sys
from typing import Any

from tqdm.auto import tqdm


def progress_bar(shown: bool, **options: Any) -> tqdm:
    """It redraws rarely when it goes to a log."""
    interval = 0.5 if sys.stderr.isatty() else 15
    return tqdm(disable=not shown, dynamic_ncols=True, mininterval=interval, **options)
