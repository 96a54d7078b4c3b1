"""MNIST (LeCun, Cortes and Burges), read one pixel a step."""

import dataclasses
import gzip
import zlib
from pathlib import Path

import numpy as np

from tcnjax.batch import Batch
from tcnjax.data.augmentation import Distorted
from tcnjax.data.examples import Arrays, Examples
from tcnjax.data.files import PublicSet
from tcnjax.data.source import Codec, DataConfig, Source, digest
from tcnjax.heads import Categorical

FILES = PublicSet(
    "mnist",
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    {
        "train-images-idx3-ubyte.gz": (
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
        ),
        "train-labels-idx1-ubyte.gz": (
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
        ),
        "t10k-images-idx3-ubyte.gz": (
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
        ),
        "t10k-labels-idx1-ubyte.gz": (
            "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"
        ),
    },
)
PIXELS = 28 * 28
MEAN, DEVIATION = 0.1307, 0.3081
"""Of the training pixels, with white at 1."""
_STANDARDIZED = ((np.arange(256) / 255 - MEAN) / DEVIATION).astype(np.float32)


@dataclasses.dataclass(frozen=True)
class MNIST(DataConfig):
    """Sequential MNIST, or permuted MNIST with one pixel order fixed by the data seed.

    Attributes:
        path: The folder with the four IDX files.
        validation_size: How many training images to hold out.
        distortion: How strongly to shift, stretch and shear training images; 1 is moderate.
    """

    path: str | None = None
    permuted: bool = False
    validation_size: int = 5_000
    distortion: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.distortion <= 5:
            raise ValueError(f"distortion must be from 0 to 5, not {self.distortion}")

    def load(self, seed: int, codec: Codec | None = None) -> Source:
        train, test = read_mnist("train", self.path), read_mnist("t10k", self.path)
        kept, held_out = hold_out(seed, len(train[0]), self.validation_size)
        steps = train[0].shape[1]
        pixels = step_order(seed, steps) if self.permuted else np.arange(steps)

        def examples(images: np.ndarray, labels: np.ndarray) -> Arrays:
            inputs = _STANDARDIZED[images.take(pixels, axis=1)][..., None]
            return Arrays(Batch(inputs, labels.astype(np.int32), np.ones(len(labels), np.float32)))

        splits: dict[str, Examples] = {
            "train": examples(train[0][kept], train[1][kept]),
            "validation": examples(train[0][held_out], train[1][held_out]),
            "test": examples(*test),
        }
        if self.distortion:
            splits["train"] = Distorted(splits["train"], self.distortion, pixels)
        return Source(splits, Categorical(10), "last", codec={"digest": digest(*train, *test)})


def hold_out(seed: int, count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the examples to train on, and of `size` others to validate on."""
    if not 0 < size < count:
        raise ValueError(f"data.validation_size must be from 1 to {count - 1}, not {size}")
    order = np.random.default_rng(seed).spawn(2)[0].permutation(count)
    return order[size:], order[:size]


def step_order(seed: int, steps: int) -> np.ndarray:
    """The one order in which a permuted task reads every example."""
    return np.random.default_rng(seed).spawn(2)[1].permutation(steps)


def read_mnist(part: str, path: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The flattened images and the labels of "train" or "t10k"."""
    images = _read_idx(FILES.find(f"{part}-images-idx3-ubyte.gz", path), rank=3)
    labels_file = FILES.find(f"{part}-labels-idx1-ubyte.gz", path)
    labels = _read_idx(labels_file, rank=1)
    if len(images) != len(labels) or labels.max() > 9:
        raise ValueError(f"{labels_file} must hold a digit for each of {len(images)} images")
    return images.reshape(len(images), -1), labels


def _read_idx(file: Path, rank: int) -> np.ndarray:
    try:
        raw = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        if raw[:4] != bytes([0, 0, 8, rank]):
            raise ValueError("wrong header")
        shape = np.frombuffer(raw, ">u4", rank, offset=4)
        return np.frombuffer(raw, np.uint8, offset=4 + 4 * rank).reshape(shape.tolist())
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{file} is not a whole IDX file ({error}): download it again") from error
