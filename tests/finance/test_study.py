"""The command, and the controls: a planted signal is found only if it comes before the move."""

import json
import re

import numpy as np
import pytest

from experiments.finance import __main__ as command
from experiments.finance import contenders, scores
from experiments.finance.explanation import explain
from experiments.finance.graph import Graph
from experiments.finance.market import Market
from experiments.finance.news import News, load_encoder
from tests.finance import made_up
from tests.reports.conftest import browser, page  # noqa: F401

pytestmark = pytest.mark.slow

PAGE = "explanation-2015-06-10.html"


@pytest.fixture(scope="module", autouse=True)
def brief_study():
    """The LSTM and the CNN take the same path as the TCN on prices, and are slow to compile."""
    with pytest.MonkeyPatch.context() as patch:
        brief = contenders.RECIPE.updated({"steps": 200, "validate_every": 100})
        patch.setattr(contenders, "RECIPE", brief)
        patch.delitem(contenders.NETWORKS, "LSTM")
        patch.delitem(contenders.NETWORKS, "CNN")
        yield


def study(data, *flags):
    paths = ["--data", data, "--out", data / "out", "--encoder", data / "encoder"]
    command.main([*map(str, paths), "--seeds", "1", *flags])


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    """The whole study, with the signal in the previous day's headlines."""
    data = made_up.write_all(tmp_path_factory.mktemp("finance"), lag=1)
    study(data, "--day", "2015-06-10")
    return data


def fullest_model(folder, lag):
    made_up.write_all(folder, lag)
    market, graph = Market.read(folder / "stocknews"), Graph.read(folder / "codex_s")
    news = News.read(market.headlines, graph, load_encoder(str(folder / "encoder")))
    network = contenders.NETWORKS[contenders.EXPLAINED]
    rows = network.rows(market, news)
    return network.train(market, rows, 0, folder / "run"), market, rows


def test_a_signal_in_the_previous_days_headlines_is_learned_and_explained(studied):
    results = json.loads((studied / "out/result.json").read_text())
    assert list(results) == ["always up", "ARIMA", *contenders.NETWORKS]
    for name, found in results.items():
        assert found["accuracy"] > 0.95 if "news" in name else found["accuracy"] < 0.6, name
    assert results[contenders.EXPLAINED]["f1"] > 0.95
    assert (studied / "out/table.md").read_text().startswith(scores.table(results))

    html, market = (studied / "out" / PAGE).read_text(), Market.read(studied / "stocknews")
    rose = market.rose[market.dates.get_loc("2015-06-10")]
    assert f"<strong>a {'rise' if rose else 'fall'}</strong>" in html
    first = re.search(r'id="headlines".*\n(.*)', html)[1]
    assert re.match(r"<tr><td>2015-06-09</td><td>\+", first)
    assert (made_up.RISE if rose else made_up.FALL).partition("<")[0] in first
    assert re.search(r'2015-06-09.*"width: 100%"', html)


def test_the_same_signal_in_the_same_days_headlines_is_not_learned(tmp_path):
    run, market, rows = fullest_model(tmp_path, lag=0)
    test = market.days("test")
    assert np.mean(contenders.calls_of(run, rows, test) == market.rose[test]) < 0.6


def test_the_explanation_follows_a_signal_to_an_older_day(tmp_path):
    run, market, rows = fullest_model(tmp_path, lag=4)
    test = market.days("test")
    for day in (test[market.rose[test]][0], test[~market.rose[test]][0]):
        found = explain(run, market, rows, day)
        assert found.says_up == market.rose[day]
        assert found.days[found.grad_cam.argmax()] == day - 4
        ((when, rank, part),) = found.top_headlines(market, 1)
        assert (when, part > 0) == (day - 4, True)
        assert market.headlines[when, rank] == (made_up.RISE if found.says_up else made_up.FALL)


def test_the_page_shows_headlines_as_text_and_their_links(studied, page):  # noqa: F811
    page.goto((studied / "out" / PAGE).as_uri())
    assert "<img src=x>" in page.locator("#headlines tbody tr").first.inner_text()
    assert page.locator("#days tbody tr").count() == 10
    assert "diplomatic relation" in page.locator("#links").inner_text()
    assert page.locator("img").evaluate("picture => picture.naturalWidth") > 0


@pytest.mark.parametrize(
    ("flags", "spoiled", "text", "message"),
    [
        (["--seeds", "0"], None, None, "--seeds must be 1 or more"),
        (["--day", "June"], None, None, "invalid date value: 'June'"),
        (["--day", "2014-06-10"], None, None, "not a test day.*from 2015-01-01"),
        (["--day", "2015-06-13"], None, None, "not a test day.*nearest is 2015-06-12"),
        (["--data", "nowhere"], None, None, "No such file.*nowhere"),
        (["--encoder", "no/such/folder"], None, None, "cannot load the encoder no/such/folder"),
        (["--out", "codex_s"], None, None, "codex_s holds other files"),
        ([], "codex_s/valid.txt", "Q1 P530 Q2", "valid.txt must have lines of 3 fields"),
        ([], "codex_s/relations.json", "{}", "relations.json must give a label"),
        ([], "stocknews/Combined_News_DJIA.csv", "Date,News", "DJIA.csv: it needs .* Top"),
        ([], "stocknews/Combined_News_DJIA.csv", "Date,Top1\n2012-06-01,a", "06-04 is in only one"),
        ([], "stocknews/upload_DJIA_table.csv", "Date,Adj Close\n2012-06-01,", "no positive"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(
    flags, spoiled, text, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    made_up.write_market(tmp_path, lag=1)
    made_up.write_graph(tmp_path)
    if spoiled:
        (tmp_path / spoiled).write_text(text)
    with pytest.raises(SystemExit) as stop:
        study(tmp_path, *flags)
    assert stop.value.code
    assert re.search(message, capsys.readouterr().err)
    assert not (tmp_path / "out").exists()
