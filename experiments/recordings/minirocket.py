"""A script for an environment with `aeon`. It reads only the sets that ship inside that package.

`minirocket.py NAME` prints MiniRocket's accuracy, and `minirocket.py NAME FOLDER` writes the set
there as `train.npz` and `test.npz` instead.
"""

import sys
from pathlib import Path

import aeon.datasets
import numpy as np

PARTS = ("train", "test")


def read(name: str, part: str, equal: bool = False) -> tuple:
    """With `equal`, a ragged set comes as aeon has brought it to one length."""
    folder = Path(aeon.datasets.__file__).with_name("data") / name
    even, given = (folder / f"{name}{infix}_{part.upper()}.ts" for infix in ("_eq", ""))
    return aeon.datasets.load_from_ts_file(str(even if equal and even.exists() else given))


def save(name: str, folder: Path) -> None:
    for part in PARTS:
        cases, y = read(name, part)
        lengths = [case.shape[1] for case in cases]
        x = [np.pad(case.T, [(0, max(lengths) - case.shape[1]), (0, 0)]) for case in cases]
        np.savez(folder / f"{part}.npz", x=x, y=y, lengths=lengths)


def accuracy(name: str) -> float:
    from aeon.classification.convolution_based import MiniRocketClassifier

    train, test = (read(name, part, equal=True) for part in PARTS)
    return MiniRocketClassifier(n_jobs=-1, random_state=0).fit(*train).score(*test)


if __name__ == "__main__":
    if sys.argv[2:]:
        save(sys.argv[1], Path(sys.argv[2]))
    else:
        print(accuracy(sys.argv[1]))
