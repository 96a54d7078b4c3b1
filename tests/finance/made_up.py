"""A small market, graph and text encoder in the real ones' files, with a signal to plant."""

import json

import numpy as np
import pandas as pd
from model2vec import StaticModel
from tokenizers import Tokenizer, models, pre_tokenizers

COUNTRIES = ["France", "Georgia", "Japan", "Kenya", "Peru", "Russia", "United States of America"]
VERBS = ["warns", "accuses", "invites", "blames", "joins"]
FALL = "Russia invades Georgia <img src=x>"
RISE = "Japan rescues Peru <img src=x>"
RANKS = 5


def write_market(folder, lag):
    """The index walks at random. One headline gives each move away, `lag` days before it."""
    rng, dates = np.random.default_rng(0), pd.bdate_range("2012-06-01", "2015-12-31")
    moves = rng.normal(0, 0.01, len(dates))
    words = (rng.choice(part, len(dates) * RANKS) for part in (COUNTRIES, VERBS, COUNTRIES))
    headlines = np.array([" ".join(three) for three in zip(*words, strict=True)], object)
    headlines = headlines.reshape(-1, RANKS)
    for day in range(len(dates) - lag):
        headlines[day, rng.integers(RANKS)] = RISE if moves[day + lag] > 0 else FALL

    (folder / "stocknews").mkdir()
    prices = pd.DataFrame({"Adj Close": 1000 * np.cumprod(1 + moves)}, dates)
    prices[::-1].to_csv(folder / "stocknews/upload_DJIA_table.csv", index_label="Date")
    news = pd.DataFrame(headlines, dates, [f"Top{rank + 1}" for rank in range(RANKS)])
    news.insert(0, "Label", (moves > 0).astype(int))
    news.to_csv(folder / "stocknews/Combined_News_DJIA.csv", index_label="Date")


def write_graph(folder):
    """Each country has relations with the next three, and is a member of a body with no name."""
    folder = folder / "codex_s"
    folder.mkdir()
    count = len(COUNTRIES)
    lines = [f"Q{a}\tP530\tQ{(a + step) % count}\n" for a in range(count) for step in (1, 2, 3)]
    lines += [f"Q{a}\tP463\tQ99\n" for a in range(count)]
    for start, part in enumerate(("train", "valid", "test")):
        (folder / f"{part}.txt").write_text("".join(lines[start::3]))
    names = "".join(f"Q{number}\t{name}\n" for number, name in enumerate(COUNTRIES))
    (folder / "entity_labels_partial.tsv").write_text(names)
    relations = {"P530": {"label": "diplomatic relation"}, "P463": {"label": "member of"}}
    (folder / "relations.json").write_text(json.dumps(relations))


def write_encoder(folder):
    words = sorted({"[UNK]", *" ".join([*COUNTRIES, *VERBS, FALL, RISE]).split()})
    tokenizer = Tokenizer(models.WordLevel({w: i for i, w in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    vectors = np.random.default_rng(0).normal(size=(len(words), 24)).astype(np.float32)
    StaticModel(vectors, tokenizer, normalize=True).save_pretrained(folder / "encoder")


def write_all(folder, lag):
    write_market(folder, lag)
    write_graph(folder)
    write_encoder(folder)
    return folder
