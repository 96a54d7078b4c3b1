"""A little data in the format that each preset reads."""

import gzip
import string

import numpy as np
import scipy.io
import soundfile

import tcnjax

WORDS = ["the", "company", "said", "it", "will", "sell", "shares", "."]


def on_sample_data(preset, folder):
    config = tcnjax.Config.load(preset)
    writer = _WRITERS.get(type(config.data).__name__)
    if writer is None:
        sizes = {"data.train_size": 64} if hasattr(config.data, "train_size") else {}
        return config.updated(sizes)
    per_step = {"per_step": True} if getattr(config.data, "task", None) == "segment" else {}
    return config.updated(writer(folder, np.random.default_rng(0), **per_step))


def _recordings(folder, rng, per_step=False):
    y = rng.integers(2, size=(20, 50) if per_step else 20)
    np.savez(folder / "a.npz", x=rng.normal(size=(20, 50, 3)), y=y)
    return {"data.path": folder / "a.npz"}


def _mnist(folder, rng):
    for part in ("train", "t10k"):
        images, labels = rng.integers(256, size=(20, 28, 28)), np.arange(20) % 10
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            contents = gzip.compress(header + array.astype(np.uint8).tobytes())
            (folder / f"{part}-{name}-ubyte.gz").write_bytes(contents)
    return {"data.path": folder, "data.validation_size": 5}


def _music(folder, rng):
    pieces = np.empty((1, 2), object)
    pieces[0, 0], pieces[0, 1] = (rng.integers(2, size=(n, 88), dtype=np.uint8) for n in (50, 60))
    scipy.io.savemat(
        folder / "a.mat", dict.fromkeys(["traindata", "validdata", "testdata"], pieces)
    )
    return {"data.path": folder / "a.mat"}


def _text(folder, rng):
    words = ("".join(rng.choice(list("abcdefg"), 5)) for _ in range(1000))
    (folder / "a.txt").write_text("\n".join(words))
    return {"data.path": folder / "a.txt"}


def _audio(folder, rng):
    for index in range(12):
        soundfile.write(folder / f"{index}.wav", rng.uniform(-0.3, 0.3, 8000), 8000)
    return {"data.path": folder}


def sentences(rng, count):
    """Lines as the word corpora have them, with a space at each end."""
    return "".join(f" {' '.join(rng.choice(WORDS, rng.integers(3, 9)))} \n" for _ in range(count))


def write_ptb(folder, rng, pattern="ptb.{}.txt"):
    for part, count in (("train", 100), ("valid", 10), ("test", 12)):
        (folder / pattern.format(part)).write_text(sentences(rng, count))
    return {"data.path": folder}


def write_wikitext(folder, rng):
    return write_ptb(folder, rng, "wiki.{}.tokens")


def write_lambada(folder, rng):
    for genre in ("Fantasy", "Adventure"):
        (folder / "train-novels" / genre).mkdir(parents=True)
        (folder / "train-novels" / genre / "novel.txt").write_text(sentences(rng, 50))
    for part in ("development", "test"):
        (folder / f"lambada_{part}_plain_text.txt").write_text(sentences(rng, 10))
    (folder / "lambada_vocabulary_sorted.txt").write_text("\n".join(WORDS))
    return {"data.path": folder}


def write_text8(folder, rng):
    (folder / "text8").write_text("".join(rng.choice(list(" " + string.ascii_lowercase), 2000)))
    return {"data.path": folder / "text8"}


_WRITERS = {
    "Recordings": _recordings,
    "MNIST": _mnist,
    "Music": _music,
    "Lines": _text,
    "Text": _text,
    "Audio": _audio,
    "PTB": write_ptb,
    "WikiText": write_wikitext,
    "Lambada": write_lambada,
    "Text8": write_text8,
}
