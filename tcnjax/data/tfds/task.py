"""What the chosen features ask of a model, and how their values become its arrays."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tcnjax.data.source import Codec, Target, is_scoring
from tcnjax.data.text import Vocabulary
from tcnjax.data.tfds.survey import Column
from tcnjax.heads import Bernoulli, Categorical, Head, SquaredError

if TYPE_CHECKING:
    from tcnjax.data.tfds.records import Value

_MAX_CLASSES = 2**22


@dataclasses.dataclass(frozen=True)
class Task:
    """A model's view of a set.

    Attributes:
        codec: For inputs, a `vocabulary` of characters, a count of `tokens`, or a `mean` and a
            `scale`; bits need nothing. For labels, a count of `classes`.
        lengths: For each split, the steps in each input.
    """

    readout: Target
    head: Head
    codec: Codec
    lengths: dict[str, np.ndarray]

    def inputs(self, values: list["Value"]) -> np.ndarray:
        """The steps of several records, end to end."""
        if "vocabulary" in self.codec:
            vocabulary = Vocabulary(self.codec["vocabulary"])
            if self.readout == "next":
                values = [text.removesuffix("\n") + "\n" for text in values]
            return np.concatenate([vocabulary.encode(text) for text in values])
        joined = np.concatenate(values)
        if "tokens" in self.codec:
            return joined[:, 0].astype(np.int32)
        if "mean" in self.codec:
            joined = (joined - np.array(self.codec["mean"])) / self.codec["scale"]
        return joined.astype(np.float32)

    def targets(self, values: list["Value"]) -> np.ndarray:
        """One row a record, or one a step with the records end to end."""
        joined = np.concatenate(values)
        if self.head.predicts_tokens:
            return joined[:, 0].astype(np.int32)
        return joined.astype(np.float32).reshape(-1, self.head.size or 1)


def infer_task(
    columns: list[Column],
    known: Codec,
    words: list[str] | None,
    scaler: Callable[[], Codec],
) -> Task:
    """Reads the task off one column, to predict its next step, or off inputs and targets.

    Args:
        known: What a trained run has settled already.
        words: The names of the tokens, if the set gives them.
        scaler: Measures the training inputs, if there turns out to be a need.
    """
    inputs, predicts_next = columns[0], len(columns) == 1
    feature, lengths = inputs.feature, inputs.lengths
    if not feature.shape and not feature.is_text:
        raise ValueError(f"{feature.name} is a scalar: set data.inputs to a sequence or a text")
    if feature.is_text and predicts_next:
        lengths = {split: lengths[split] + inputs.unended[split] for split in lengths}
    for split, steps in lengths.items():
        if not steps.all():
            raise ValueError(f"{feature.name} is empty in {split} record {steps.argmin()}: drop it")
    codec = _input_codec(inputs, predicts_next, known, words, scaler)
    if not predicts_next:
        readout, head = _readout_and_head(inputs, columns[1], known)
        classes = {"classes": head.size} if head.predicts_tokens else {}
        return Task(readout, head, codec | classes, lengths)
    if tokens := count_tokens(codec):
        return Task("next", Categorical(tokens), codec, lengths)
    vectors = SquaredError if "mean" in codec else Bernoulli
    return Task("next", vectors(feature.channels), codec, lengths)


def count_tokens(codec: Codec) -> int | None:
    return len(codec.get("vocabulary", "")) or codec.get("tokens")


def _input_codec(
    column: Column,
    predicts_next: bool,
    known: Codec,
    words: list[str] | None,
    scaler: Callable[[], Codec],
) -> Codec:
    feature = column.feature
    codec: dict[str, Any]
    if feature.is_text:
        found = "".join(sorted(column.characters | ({"\n"} if predicts_next else set())))
        codec = {"vocabulary": known.get("vocabulary", found)}
        Vocabulary(codec["vocabulary"]).encode(found)  # Refuses a new character now.
        ended = sum(np.count_nonzero(~unended) for unended in column.unended.values())
        if predicts_next and column.lines == ended:
            codec["stop"] = "\n"
    elif _is_whole(column, 0) and len(feature.shape) == 1 and "mean" not in known:
        if known.get("words", words) != words:
            raise ValueError(f"{feature.name} has other words than the run's: use the same tokens")
        codec = {"tokens": _count(column, known.get("tokens"), len(words or ()))}
        codec |= {"words": words} if words else {}
    elif feature.dtype == bool:
        codec = {}
    else:
        codec = {key: known[key] for key in ("mean", "scale")} if "mean" in known else scaler()
        if len(codec["mean"]) != feature.channels:
            raise ValueError(
                f"{feature.name} has {feature.channels} channels: "
                f"give the {len(codec['mean'])} that the run was trained on"
            )
    if known.keys() & {"vocabulary", "tokens", "mean"} - codec.keys():
        raise ValueError(
            f"{feature.name} is not the kind of input that the run was trained on: "
            "give text for text, tokens for tokens and numbers for numbers"
        )
    return codec


def _readout_and_head(inputs: Column, targets: Column, known: Codec) -> tuple[Target, Head]:
    feature = targets.feature
    if feature.is_text:
        raise ValueError(f"{feature.name} is text: set data.targets to labels or numbers")
    lengths = targets.lengths
    unequal = [split for split in lengths if (lengths[split] != inputs.lengths[split]).any()]
    vectors = Bernoulli if feature.dtype == bool else SquaredError
    readout: Target = "every" if feature.shape and not unequal else "last"
    if readout == "last" and feature.shape:
        if len(feature.shape) == 1 and feature.shape[0] and not feature.classes:
            return readout, vectors(feature.shape[0])
        split = unequal[0]
        row = (lengths[split] != inputs.lengths[split]).argmax()
        raise ValueError(
            f"{split} record {row} has {inputs.lengths[split][row]} steps of "
            f"{inputs.feature.name} but {lengths[split][row]} of {feature.name}: "
            "give one target for each example or for each step"
        )
    if _is_whole(targets, -1) and feature.channels == 1:
        # A fine-tuned run may learn other classes; one that is being scored cannot.
        trained = known.get("classes") if is_scoring(known) else None
        return readout, Categorical(_count(targets, trained))
    return readout, vectors(feature.channels)


def _is_whole(column: Column, least: int) -> bool:
    """Whether a column can be tokens or classes. Integers that go lower are a signal."""
    return column.feature.dtype.kind in "iub" and column.low >= least


def _count(column: Column, trained: int | None, named: int = 0) -> int:
    name, needed = column.feature.name, int(column.high) + 1
    if trained and needed > trained:
        raise ValueError(f"{name} reaches {needed - 1}: the run knows only 0 to {trained - 1}")
    if needed > _MAX_CLASSES:
        raise ValueError(
            f"{name} reaches {needed - 1:,}, too many for tokens or classes: "
            "number them from 0, or store a quantity as floats"
        )
    return trained or max(needed, named, column.feature.classes or 0)
