"""The polyphonic piano rolls of Boulanger-Lewandowski, Bengio and Vincent (2012)."""

import dataclasses
from pathlib import Path
from typing import Literal

import numpy as np

from tcnjax.data.augmentation import Transposed
from tcnjax.data.examples import Examples, Sequences, length_buckets
from tcnjax.data.files import PublicSet
from tcnjax.data.source import Codec, DataConfig, Source, digest
from tcnjax.heads import Bernoulli

_URL = "https://raw.githubusercontent.com/locuslab/TCN/master/TCN/poly_music/mdata/"
CHECKSUMS = {
    "JSB_Chorales": "ac0e608527cc411c7e21ef7d38be47f0de7fb6b13b3ae168b8eccf1c2a9b18d4",
    "MuseData": "e8d9eb422ec3833c25f43a9f854d4ee0b9118a20b45f2c183395cdc30ffa14ff",
    "Nottingham": "d154f7ca2e90799dc1dc011d8fc048f2fc6ef3f7c69d974b9cf27a471634fbea",
    "Piano_midi": "990a8a71d5764a7eaa3e78d9e5023d1470380fe2db3a1448265a97a24c8b1c34",
}
_VARIABLES = {"train": "traindata", "validation": "validdata", "test": "testdata"}
KEYS = 88


@dataclasses.dataclass(frozen=True)
class Music(DataConfig):
    """Predict each frame of 88 keys from those before it. A piece's first frame is not scored.

    Attributes:
        path: The `.mat` file, or the folder that holds it.
        transpose: Half of the training pieces are moved by up to so many semitones, up or down.
    """

    path: str | None = None
    corpus: Literal["JSB_Chorales", "Nottingham", "MuseData", "Piano_midi"] = "JSB_Chorales"
    transpose: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.transpose < KEYS:
            raise ValueError(f"transpose must be from 0 to {KEYS - 1}, not {self.transpose}")

    def load(self, seed: int, codec: Codec | None = None) -> Source:
        pieces = read_piano_rolls(find_corpus(self.corpus, self.path))
        everything = [piece for split in pieces.values() for piece in split]
        buckets = length_buckets(everything)
        splits: dict[str, Examples] = {
            name: Sequences(split, buckets, unscored=1) for name, split in pieces.items()
        }
        if self.transpose:
            splits["train"] = Transposed(splits["train"], self.transpose)
        return Source(splits, Bernoulli(KEYS), "next", codec={"digest": digest(*everything)})


def find_corpus(corpus: str, path: str | None) -> Path:
    name = f"{corpus}.mat"
    return PublicSet("polyphonic_music", _URL, {name: CHECKSUMS[corpus]}).find(name, path)


def read_piano_rolls(file: Path) -> dict[str, list[np.ndarray]]:
    """The `(frames, 88)` pieces of each split."""
    import scipy.io  # Slow to import.

    try:
        cells = scipy.io.loadmat(file)
        pieces = {
            split: [np.asarray(piece, np.float32) for piece in cells[variable].ravel()]
            for split, variable in _VARIABLES.items()
        }
    except Exception as error:  # SciPy has no one error for a damaged file.
        raise ValueError(
            f"{file} is not a MATLAB file with {', '.join(_VARIABLES.values())} "
            f"({error!r}): use the files published with the TCN paper's code"
        ) from error
    for split, rolls in pieces.items():
        for index, roll in enumerate(rolls):
            if roll.shape[1:] != (KEYS,) or len(roll) < 2 or not np.isin(roll, (0, 1)).all():
                raise ValueError(
                    f"piece {index} of {_VARIABLES[split]} in {file} has shape {roll.shape}: "
                    f"a piece must be two or more frames of {KEYS} zeros and ones"
                )
    return pieces
