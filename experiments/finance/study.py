"""The study from end to end: read, train, score and explain."""

import datetime
import json
import re
import sys
from pathlib import Path

import numpy as np

from experiments.finance import contenders, page, scores
from experiments.finance.explanation import explain
from experiments.finance.graph import Graph
from experiments.finance.market import Market
from experiments.finance.news import News, load_encoder
from tcnjax import hardware


def run(
    data: Path, out: Path, seeds: int, date: datetime.date | None, encoder: str
) -> dict[str, scores.Scores]:
    """Writes the scores, their table and the page into `out`, beside the runs."""
    hardware.use_every_core()  # Before TransE starts JAX.
    market, graph = Market.read(data / "stocknews"), Graph.read(data / "codex_s")
    test, day = market.days("test"), market.test_day(date)
    runs = out / "finance-runs"
    if out.exists() and any(out.iterdir()) and not runs.is_dir():
        raise FileExistsError(f"{out} holds other files than this study's: choose another --out")
    text_encoder = load_encoder(encoder)
    runs.mkdir(parents=True, exist_ok=True)

    print("Reading the headlines", file=sys.stderr)
    news = News.read(market.headlines, graph, text_encoder)
    calls = {
        "always up": [np.ones(len(test), bool)],
        "ARIMA": [contenders.arima_calls(market, test)],
    }
    for name, network in contenders.NETWORKS.items():
        print(f"Training: {name}", file=sys.stderr)
        rows, folder = network.rows(market, news), runs / re.sub(r"\W+", "-", name.lower())
        trained = [network.train(market, rows, s, folder / f"seed-{s}") for s in range(seeds)]
        calls[name] = [contenders.calls_of(one, rows, test) for one in trained]
        if name == contenders.EXPLAINED:
            explanation = explain(trained[0], market, rows, day)

    results = {name: scores.score(np.stack(c), market.returns[test]) for name, c in calls.items()}
    report = f"{scores.table(results)}\n\n{news.coverage(market.headlines)}\n"
    page_name = f"explanation-{market.dates[day]:%Y-%m-%d}.html"
    files = {
        "result.json": json.dumps(results, indent=1) + "\n",
        "table.md": report,
        page_name: page.html_of(explanation, market, news, graph),
    }
    for name, text in files.items():
        (out / name).write_text(text, encoding="utf-8")
    print(f"{report}\nWrote {', '.join(files)} in {out}")
    return results
