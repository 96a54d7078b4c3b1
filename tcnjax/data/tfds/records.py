"""Random access to some of the features of a prepared split."""

import dataclasses
import threading
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core import example_parser, utils

Value = Any
"""Text, or a `(steps, channels)` array. A scalar is one step, and an image has one a pixel."""

_CHUNK_BYTES = 2**20
_CHUNK_RECORDS = 256


@dataclasses.dataclass(frozen=True)
class Feature:
    """One feature, as the set declares it.

    Attributes:
        name: With a slash between levels, if it is nested.
        classes: How many there are, for a `ClassLabel`.
    """

    name: str
    shape: tuple[int | None, ...]
    dtype: np.dtype
    classes: int | None
    connector: tfds.features.FeatureConnector

    @classmethod
    def named(cls, name: str, info: tfds.core.DatasetInfo) -> "Feature":
        specs = feature_specs(info)
        if name not in specs:
            raise ValueError(
                f"{info.name} has no feature {name!r}: "
                f"set data.inputs and data.targets to some of {', '.join(specs)}"
            )
        connector = info.features
        for key in name.split("/"):
            connector = connector[key]
        while isinstance(connector, tfds.features.Sequence):
            connector = connector.feature
        spec = specs[name]
        classes = getattr(connector, "num_classes", None)
        feature = cls(name, tuple(spec.shape), np.dtype(spec.np_dtype), classes, connector)
        rank = len(spec.shape)
        channels_vary = rank > 1 and spec.shape[-1] is None
        if rank > (0 if feature.is_text else 3) or channels_vary or spec.sequence_rank > 1:
            raise ValueError(
                f"the feature {name!r} is {spec}: choose a text, a scalar, or a tensor of shape "
                "(time,), (time, channels) or (height, width, channels) with fixed channels"
            )
        return feature

    @property
    def is_text(self) -> bool:
        return self.dtype.kind in "OSU"

    @property
    def channels(self) -> int:
        return (self.shape[-1] or 1) if len(self.shape) > 1 else 1

    def decode(self, parsed: Any) -> Value:
        if self.is_text:
            return unicodedata.normalize("NFC", parsed.decode())
        # Numbers are ready as parsed. TFDS would go on to decode a Sequence a step at a time.
        if isinstance(parsed, bytes | dict):
            parsed = self.connector.decode_example_np(parsed)
        elif isinstance(parsed, np.ndarray) and parsed.dtype == object:
            parsed = self.connector.decode_batch_example_np(parsed)
        return np.asarray(parsed, self.dtype).reshape(-1, self.channels)


def feature_specs(info: tfds.core.DatasetInfo) -> dict[str, Any]:
    return utils.flatten_nest_dict(info.features.get_tensor_info())


class Records:
    """One stored split. Any thread may read it."""

    def __init__(
        self, builder: tfds.core.DatasetBuilder, split: str, features: Sequence[Feature]
    ) -> None:
        self.features = features
        self.name = f"the {split} split of {builder.info.full_name}"
        self._source = builder.as_data_source(
            split,
            file_format="array_record",
            deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES,
        )
        self._lock = threading.Lock()
        stored = builder.info.features.get_serialized_info()
        wanted = {feature.name.split("/")[0] for feature in features}
        # The parser skips what it is not told of, except that it trips over nested sequences.
        flat = utils.flatten_nest_dict(stored)
        wanted |= {name.split("/")[0] for name, spec in flat.items() if spec.sequence_rank > 1}
        self._parser = example_parser.ExampleParserNp({name: stored[name] for name in wanted})
        mean_bytes = builder.info.splits[split].num_bytes // len(self) + 1
        self._chunk = int(np.clip(_CHUNK_BYTES // mean_bytes, 1, _CHUNK_RECORDS))

    def __len__(self) -> int:
        return len(self._source)

    def read(self, indices: np.ndarray) -> list[list[Value]]:
        """For each feature, its value in each of the records."""
        try:
            with self._lock:
                records = self._source.__getitems__(indices.tolist())
            examples = [self._parser.parse_example(record) for record in records]
            return [[f.decode(_find(row, f.name)) for row in examples] for f in self.features]
        except Exception as error:  # The reader, parser and decoders share no error type.
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise ValueError(f"cannot read {self.name} ({cause}): prepare it again") from error

    def chunks(self, indices: np.ndarray) -> Iterator[list[list[Value]]]:
        """Reads many records, a few at a time."""
        for start in range(0, len(indices), self._chunk):
            yield self.read(indices[start : start + self._chunk])


def _find(example: Any, name: str) -> Any:
    for key in name.split("/"):
        example = example[key]
    if example is None:
        raise KeyError(f"a record has no {name}")
    return example
