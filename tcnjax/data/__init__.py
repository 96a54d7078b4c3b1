"""Data sets, and the pieces from which to build another."""

from tcnjax.data.audio import Audio
from tcnjax.data.examples import Arrays, Examples, Sequences, Windows, length_buckets
from tcnjax.data.lambada import Lambada
from tcnjax.data.mnist import MNIST
from tcnjax.data.music import Music
from tcnjax.data.ptb import PTB
from tcnjax.data.recordings import Recordings
from tcnjax.data.source import DataConfig, Source, digest
from tcnjax.data.synthetic import Adding, Copy, Sine
from tcnjax.data.text import Lines, Text, Vocabulary
from tcnjax.data.text8 import Text8
from tcnjax.data.tfds import TFDS
from tcnjax.data.wikitext import WikiText
from tcnjax.data.words import Words

KINDS: dict[str, type] = {
    "adding": Adding,
    "audio": Audio,
    "copy": Copy,
    "mnist": MNIST,
    "music": Music,
    "lines": Lines,
    "text": Text,
    "ptb": PTB,
    "wikitext": WikiText,
    "lambada": Lambada,
    "text8": Text8,
    "tfds": TFDS,
    "sine": Sine,
    "recordings": Recordings,
}

__all__ = [
    "MNIST",
    "PTB",
    "TFDS",
    "Adding",
    "Arrays",
    "Audio",
    "Copy",
    "DataConfig",
    "Examples",
    "Lambada",
    "Lines",
    "Music",
    "Recordings",
    "Sequences",
    "Sine",
    "Source",
    "Text",
    "Text8",
    "Vocabulary",
    "WikiText",
    "Windows",
    "Words",
    "digest",
    "length_buckets",
]
