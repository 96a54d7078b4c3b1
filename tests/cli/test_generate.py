"""How the command lays out text. test_commands.py has it on trained runs."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest

import tcnjax
from tcnjax.cli import generate
from tcnjax.data import Vocabulary, Words
from tests.support import randomized

MODEL = tcnjax.Autoregressive(tcnjax.TCN((2,), kernel_size=2), tcnjax.heads.Categorical(3))
CODECS = {
    "letters": {"vocabulary": "\nab"},
    "items": {"vocabulary": "\nab", "stop": "\n"},
    "words": {"words": ["<eos>", "a", "b"]},
}


@pytest.mark.parametrize("codec", CODECS.values(), ids=CODECS)
def test_text_is_that_of_the_librarys_samples_however_rows_are_grouped(codec, monkeypatch):
    monkeypatch.setattr(generate, "_ROWS_AT_ONCE", 2)
    key, prompt = jax.random.key(0), np.array([[1]], np.int32)
    run = SimpleNamespace(model=MODEL, variables=randomized(MODEL, prompt), codec=codec)
    rows = np.asarray(tcnjax.generate(MODEL, run.variables, key, prompt, 300, count=4))
    vocabulary = Words(codec["words"]) if "words" in codec else Vocabulary(codec["vocabulary"])
    texts = [vocabulary.extend("a", row) for row in rows]
    expected = "\n\n".join(texts)
    if "stop" in codec:
        expected = "\n".join(text.partition("\n")[0] for text in texts)
    assert "".join(generate._text(run, "a", key, 4, steps=300)) == expected + "\n"
