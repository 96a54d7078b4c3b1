import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from experiments.finance import contenders, inputs, scores, transe
from experiments.finance.__main__ import PAGE, RECORD
from experiments.finance.events import event_in
from experiments.finance.graph import Graph
from experiments.finance.market import Market
from experiments.finance.news import News, load_encoder
from tests.finance import made_up


def test_the_real_days_are_split_by_date_and_agree_with_the_published_labels(real_data):
    market = Market.read(real_data / "stocknews")
    labels = pd.read_csv(real_data / "stocknews/Combined_News_DJIA.csv")["Label"]
    assert market.rose.tolist() == labels[1:].tolist()
    train, validation, test = map(market.days, ("train", "validation", "test"))
    assert np.concatenate([train, validation, test]).tolist() == list(range(10, 1988))
    assert set(market.dates[validation].year) == {2014}
    assert (len(test), market.rose[test].sum()) == (378, 192)
    assert not [h for h in market.headlines.flat if h.startswith(("b'", 'b"')) or "\\'" in h]


def test_nothing_from_a_day_or_later_reaches_its_inputs_or_its_arima_call():
    rng, dates = np.random.default_rng(0), pd.bdate_range("2013-07-01", "2015-03-01")
    returns = rng.normal(size=len(dates))
    returns[1:] += 0.8 * returns[:-1]
    market = Market(dates, returns, np.full((len(dates), 2), ""))
    text, day = rng.normal(size=(len(dates), 2, 3)), market.days("test")[20]
    days = np.arange(day - 20, day + 2)

    def seen(factor):
        factors = np.where(np.arange(len(dates)) >= day, factor, 1)
        changed = dataclasses.replace(market, returns=returns * factors)
        rows = inputs.daily_rows(changed, [text * factors[:, None, None]])
        return inputs.windows_before(days, rows), contenders.arima_calls(changed, days)

    for ours, other in zip(seen(9), seen(-9), strict=True):
        np.testing.assert_array_equal(ours[:-1], other[:-1])
        assert np.any(ours[-1] != other[-1])


def test_whole_headlines_are_hidden_in_training_alone():
    dates = pd.bdate_range("2013-07-01", "2015-03-01")
    market = Market(dates, np.ones(len(dates)), np.full((len(dates), 4), ""))
    source = inputs.source(market, np.ones((len(dates), 1 + 4 * 3), np.float32))
    returns, headlines = inputs.taken_apart(source.batch(0, 0, 100).inputs, ranks=4)
    assert returns.all()
    assert (headlines == headlines[..., :1]).all()
    assert headlines.mean() == pytest.approx(0.75, abs=0.03)
    assert next(source.evaluation_batches("validation", 100)).inputs.all()


@pytest.mark.parametrize(
    ("headline", "event"),
    [
        ("Union backs new law", ("Union", "backs", "new law")),
        ("Peru To Build A Railway", ("Peru", "To Build", "A Railway")),
        ("Update: Kenya has 'agreed' to talks", ("Kenya", "has agreed to", "talks")),
        ("A quiet week", ("", "", "")),
        ("", ("", "", "")),
    ],
)
def test_events(headline, event):
    assert event_in(headline) == event


def test_linking_takes_the_longest_whole_name_and_prefers_a_country_to_its_language():
    names = ["Guinea", "Papua New Guinea", "Niger", "Russian", "Russia", "United Nations", ""]
    graph = Graph(np.empty((0, 3), int), names, [])
    found = graph.entities_in("Russian aid to Papua New Guinea, Nigeria, a guinea pig and the U.N.")
    assert [names[entity] for entity in found] == ["Russia", "Papua New Guinea", "United Nations"]


def test_transe_predicts_triples_that_it_was_not_given():
    rng, people = np.random.default_rng(0), np.arange(10, 210)
    towns = rng.integers(5, size=len(people))
    lives_in = np.stack([people, 0 * people, towns], axis=1)
    votes_in = np.stack([people, 0 * people + 1, towns + 5], axis=1)
    model = transe.embed(Graph(np.vstack([lives_in, votes_in[40:]]), [""] * 210, ["", ""]))
    entities, relations = map(np.asarray, model)
    gaps = (entities[people[:40]] + relations[1])[:, None] - entities[None, 5:10]
    assert np.mean(np.linalg.norm(gaps, axis=2).argmin(axis=1) == towns[:40]) > 0.9


def test_an_event_gets_its_entities_vectors_and_the_mean_of_their_neighbours(tmp_path):
    made_up.write_graph(tmp_path)
    made_up.write_encoder(tmp_path)
    graph, encoder = Graph.read(tmp_path / "codex_s"), load_encoder(str(tmp_path / "encoder"))
    headlines = np.array([["The mayor warns US banks", "A quiet week", ""]], object)
    news = News.read(headlines, graph, encoder)
    vectors = np.asarray(transe.embed(graph).entities)
    entity = graph.entities.index("United States of America")
    words = encoder.encode(["The mayor", "warns", "US banks"]).ravel()
    others = np.delete(vectors, entity, axis=0).mean(axis=0)  # All are its neighbours.
    expected = np.concatenate([words, np.zeros(2 * transe.WIDTH), vectors[entity], others])
    np.testing.assert_allclose(news.knowledge[0, 0], expected, atol=1e-6)
    assert not news.knowledge[0, 1:].any()
    assert news.coverage(headlines).startswith("Of 2 headlines, 50.0% give an event and 50.0%")


def test_scores_match_a_count_by_hand():
    calls = np.array([[1, 1, 0, 0, 1], [1, 1, 1, 1, 1]], bool)
    found = scores.score(calls, np.array([2.0, -1.5, 0.3, 0.0, 0.1]))
    assert found["accuracy"] == pytest.approx((3 / 5 + 3 / 5) / 2)
    assert found["f1"] == pytest.approx((4 / 6 + 6 / 8) / 2)
    assert [found["abrupt"][key] for key in ("days", "accuracy", "f1")] == [2, 0.5, 2 / 3]
    assert "no such days" in scores.table({"calm": scores.score(calls, np.zeros(5))})


def test_intervals_cover_both_days_and_seeds():
    returns = np.resize([1.0, -1.0], 400)
    same_seeds = scores.score(np.ones((5, 400), bool), returns)["accuracy_interval"]
    assert same_seeds == pytest.approx(np.divide(stats.binom.interval(0.95, 400, 0.5), 400), 0.02)
    opposed_seeds = scores.score(np.stack([returns > 0, returns < 0]), returns)
    assert opposed_seeds["accuracy_interval"] == [0, 1]


def test_the_docs_show_the_recorded_scores_of_every_model():
    results = json.loads(RECORD.read_text())
    assert list(results) == ["always up", "ARIMA", *contenders.NETWORKS]
    assert scores.table(results) in PAGE.read_text()
