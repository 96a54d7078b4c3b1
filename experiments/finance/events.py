"""Draws who did what to whom from a headline, with TextBlob's tagger and phrase chunker."""

import re
from typing import NamedTuple

from textblob.en import lexicon, parser

# A letter stands for a phrase: Noun, Verb, Preposition, adJective, adveRb, or x for any other.
_EVENT = re.compile(r"(N(?:P?N)*)R?(P?V[VR]*J?P*)(N(?:P?N)*)")
_LETTERS = {"NP": "N", "VP": "V", "PP": "P", "ADJP": "J", "ADVP": "R"}


class Event(NamedTuple):
    subject: str = ""
    predicate: str = ""
    object: str = ""


def event_in(headline: str) -> Event:
    """The first verb phrase that has noun phrases on both sides, or else an empty event.

    >>> event_in("Breaking: Russia sends troops to Georgia, officials say")
    Event(subject='Russia', predicate='sends', object='troops to Georgia')
    """
    for sentence in parser.find_tokens(re.sub(r"['\u2019]s\b|['\"\u2018-\u201d]", "", headline)):
        words = sentence.split()
        letters, starts = _phrases(words)
        if found := _EVENT.search(letters):
            spans = map(found.span, (1, 2, 3))
            return Event(*(" ".join(words[starts[a] : starts[b]]) for a, b in spans))
    return Event()


def _phrases(words: list[str]) -> tuple[str, list[int]]:
    """A letter for each phrase, and the places of the words at which phrases start or end."""
    if sum(word[0].isupper() for word in words) > 0.6 * len(words):
        # The tagger would take every word of a title for a name.
        words = [word.lower() if word.lower() in lexicon else word for word in words]
    tagged = parser.find_tags(words)
    _find_present_tense(tagged)
    chunks = [token[2] for token in parser.find_chunks(tagged)]
    starts = [place for place, chunk in enumerate(chunks) if not chunk.startswith("I-")]
    return "".join(_LETTERS.get(chunks[place][2:], "x") for place in starts), [*starts, len(words)]


def _find_present_tense(tagged: list[list[str]]) -> None:
    """The tagger reads "IMF backs Athens" as three nouns, as it gives a word its commonest tag."""
    for before, token, after in zip(tagged, tagged[1:], tagged[2:], strict=False):
        if before[1].startswith("V") or after[1].startswith(("V", "MD")):
            return
        past = token[0].removesuffix("s").removesuffix("e") + "ed"
        if before[1] in ("NN", "NNP", "PRP") and token[1] == "NNS" and past in lexicon:
            token[1] = "VBZ"
            return
