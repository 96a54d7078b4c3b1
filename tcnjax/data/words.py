"""Words as tokens, for texts that come with spaces around every word and punctuation mark."""

import array
import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

END = "<eos>"
UNKNOWN = "<unk>"

_BLOCK = 2**20


@dataclasses.dataclass(frozen=True)
class Words:
    """A list of words; a token is a place in it. `<eos>` stands for a line's end.

    >>> words = Words(["<eos>", "<unk>", "cat", "the"])
    >>> words.decode(words.encode("the cat\\nthe dog"))
    'the cat\\nthe <unk>'
    """

    words: Sequence[str] = dataclasses.field(repr=False)

    @functools.cached_property
    def tokens(self) -> dict[str, int]:
        return {word: token for token, word in enumerate(self.words)}

    def look_up(self, words: Sequence[str]) -> np.ndarray:
        """The tokens of some words. A new one becomes `<unk>` if that is a word here."""
        fallback = self.tokens.get(UNKNOWN, -1)
        tokens = np.array([self.tokens.get(word, fallback) for word in words], np.int32)
        if (tokens < 0).any():
            raise ValueError(
                f"the word {words[int(tokens.argmin())]!r} is not among the {len(self.words):,} "
                f"that the model was trained on, nor is {UNKNOWN}: remove or replace it"
            )
        return tokens

    def encode(self, text: str) -> np.ndarray:
        return self.look_up(text.replace("\n", f" {END} " if END in self.tokens else " ").split())

    def decode(self, tokens: np.ndarray) -> str:
        return self.extend("", tokens)

    def extend(self, text: str, tokens: np.ndarray) -> str:
        """`text` and then the words of `tokens`, with a space only between words of one line."""
        pieces, within_line = [text], text[-1:] not in ("", "\n")
        for word in (self.words[token] for token in tokens.tolist()):
            pieces.append("\n" if word == END else " " * within_line + word)
            within_line = word != END
        return "".join(pieces)


def encode_lines(
    parts: Mapping[str, Iterable[str]], known: Sequence[str] | None
) -> tuple[dict[str, np.ndarray], Words, dict[str, int]]:
    """Reads each part's lines once, at four bytes a word, and ends each line with `<eos>`.

    Args:
        known: The vocabulary. By default, every word that occurs, in sorted order.

    Returns:
        The tokens of each part, the vocabulary, and how many of each part's words it lacks.
    """
    # Words are numbered as they first occur, and again once the vocabulary is settled.
    numbers: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    tokens = {}
    for name, lines in parts.items():
        stream = array.array("i")
        for line in lines:
            stream.extend(map(numbers.__getitem__, f"{line} {END}".split()))
        tokens[name] = np.frombuffer(stream, np.int32)
    words = Words(known or sorted(numbers))
    renumbered = words.look_up(list(numbers))
    is_new = np.array([word not in words.tokens for word in numbers])
    unknown = dict.fromkeys(tokens, 0)
    for name, part in tokens.items():
        for block in np.split(part, range(_BLOCK, len(part), _BLOCK)):
            unknown[name] += int(is_new[block].sum())
            block[:] = renumbered[block]
    return tokens, words, unknown
