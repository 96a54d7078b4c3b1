"""Builders for the public sets that need no TensorFlow, as TFDS's own do to encode an image.

Arrays are stored as bytes, which decode in one step, and records keep the order of the files.
"""

import abc
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from tcnjax.data import mnist, music, ptb
from tcnjax.data.words import encode_lines

Example = dict[str, Any]


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS looks up a new set in its cloud bucket, unless a private flag says otherwise."""


class _Builder(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _describe(self, **features: Any) -> tfds.core.DatasetInfo:
        """The first feature is the input and the last is the target."""
        names = list(features)
        return _LocalInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=(names[0], names[-1]),
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def _generate_examples(self, examples: Iterable[Example]) -> Iterator[tuple[int, Example]]:
        yield from enumerate(examples)

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        return {split: self._generate_examples(rows) for split, rows in self._read().items()}

    @abc.abstractmethod
    def _read(self) -> dict[str, list[Example]]:
        """The examples of each split."""


class TcnjaxMnist(_Builder):
    """MNIST (LeCun, Cortes and Burges)."""

    SHAPE = (28, 28, 1)

    def _info(self) -> tfds.core.DatasetInfo:
        return self._describe(
            image=tfds.features.Tensor(shape=self.SHAPE, dtype=np.uint8, encoding="bytes"),
            label=tfds.features.ClassLabel(num_classes=10),
        )

    def _read(self) -> dict[str, list[Example]]:
        return {
            split: [
                {"image": image.reshape(self.SHAPE), "label": int(label)}
                for image, label in zip(*mnist.read_mnist(part, None), strict=True)
            ]
            for split, part in (("train", "train"), ("test", "t10k"))
        }


class TcnjaxMusic(_Builder):
    """The polyphonic piano rolls of Boulanger-Lewandowski, Bengio and Vincent (2012)."""

    BUILDER_CONFIGS = tuple(tfds.core.BuilderConfig(name=name) for name in music.CHECKSUMS)

    def _info(self) -> tfds.core.DatasetInfo:
        return self._describe(
            roll=tfds.features.Tensor(shape=(None, music.KEYS), dtype=np.bool_, encoding="bytes")
        )

    def _read(self) -> dict[str, list[Example]]:
        pieces = music.read_piano_rolls(music.find_corpus(self.builder_config.name, None))
        return {split: [{"roll": roll > 0} for roll in rolls] for split, rolls in pieces.items()}


class TcnjaxPtb(_Builder):
    """Mikolov's Penn Treebank, a sentence a record. The metadata's `words` name the tokens."""

    BUILDER_CONFIGS = tuple(tfds.core.BuilderConfig(name=name) for name in ("word", "char"))

    def _info(self) -> tfds.core.DatasetInfo:
        if self.builder_config.name == "char":
            return self._describe(text=tfds.features.Text())
        return self._describe(
            tokens=tfds.features.Tensor(shape=(None,), dtype=np.int32, encoding="bytes")
        )

    def _read(self) -> dict[str, list[Example]]:
        splits = ptb.read_sentences(None)
        if self.builder_config.name == "char":
            return {split: [{"text": line} for line in lines] for split, lines in splits.items()}
        _, words, _ = encode_lines(splits, None)
        self.info.metadata["words"] = words.words
        return {
            split: [{"tokens": words.encode(line)} for line in lines]
            for split, lines in splits.items()
        }


BUILDERS = {builder.name: builder for builder in (TcnjaxMnist, TcnjaxMusic, TcnjaxPtb)}
