import numpy as np
import pandas as pd
import pytest

from tcnjax.cli import main
from tests.forecast.conftest import HORIZON, ROLES, quick

FLAGS = ["--known", "price,event", "--past", "visits", "--static", "size", "kind"]
QUICK = ["--horizon", str(HORIZON), "--steps", "150", "--paths", "200", *FLAGS]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, history):
    monkeypatch.chdir(tmp_path)
    history.to_csv("shops.csv", index=False)
    return tmp_path


@pytest.mark.slow
def test_from_a_template_to_a_chart_and_a_model_used_again(
    folder, history, future, forecast, capsys
):
    assert main(["forecast", "shops.csv", *QUICK, "--template", "future.xlsx"]) == 0
    template = pd.read_excel("future.xlsx", engine="openpyxl", dtype={"unique_id": str})
    assert template["ds"].tolist() == future["ds"].tolist()
    template.assign(price=future["price"], event=future["event"]).to_excel(
        "filled.xlsx", index=False
    )

    assert (
        main(["forecast", "shops.csv", *QUICK, "--future", "filled.xlsx", "--save", "m.zip"]) == 0
    )
    assert "Seasons: 7." in capsys.readouterr().err
    written = pd.read_csv("shops-forecast.csv", dtype={"unique_id": str})
    assert written["unique_id"].tolist() == forecast["unique_id"].tolist()
    np.testing.assert_allclose(written["q0.9"], forecast["q0.9"], atol=1e-3)
    assert (folder / "shops-forecast.png").read_bytes().startswith(b"\x89PNG")

    # As a German spreadsheet would save it, newest first, with the future as trailing rows.
    untidy = pd.concat([history, future])[::-1].to_csv(
        sep=";", decimal=",", index=False, date_format="%d.%m.%Y"
    )
    (folder / "untidy.csv").write_text("Umsatz\n\n" + untidy, encoding="utf-8-sig")
    assert main(["forecast", "untidy.csv", "--model", "m.zip", "--out", "again.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("again.csv")["q0.9"], written["q0.9"], atol=1e-4)


@pytest.mark.slow
def test_a_backtest_writes_its_scores_and_sees_nothing_after_an_origin(folder, history, capsys):
    # The last series ends early, and so must not learn of the others' later days either.
    history = history[(history["unique_id"] != "005") | (history["ds"] < "2024-04-26")]
    history.to_parquet("shops.parquet")
    words = ["--steps", "20", "--windows", "2", "--quantiles", "0.25,0.75", "--out", "s.parquet"]
    assert main(["backtest", "shops.parquet", *QUICK, *words]) == 0
    assert "12 forecasts of 6 series" in capsys.readouterr().out
    assert (folder / "s.png").exists()
    scores, honest = pd.read_parquet("s.parquet"), pd.read_parquet("s-forecasts.parquet")
    assert scores["step"].tolist() == np.repeat(["all", *range(1, HORIZON + 1)], 2).tolist()

    found = honest.dropna()
    inside = found["y"].between(found["q0.25"], found["q0.75"]).mean()
    assert scores["coverage"][0] == pytest.approx(inside)
    week_before = zip(found["unique_id"], found["ds"] - pd.Timedelta(days=7), strict=True)
    naive = history.set_index(["unique_id", "ds"])["y"][list(week_before)].to_numpy()
    np.testing.assert_array_equal(found["seasonal_naive"], naive)
    error = (found["y"] - naive).abs().sum() / found["y"].abs().sum()
    assert scores["WQL"][1] == pytest.approx(error)

    origin, spoiled = honest["origin"].min(), history.copy()
    spoiled.loc[history["ds"] > origin, ["y", "visits"]] = 1e12
    other = quick(steps=20).backtest(spoiled, windows=2, quantiles=[0.25, 0.75], **ROLES).forecasts
    first, columns = honest["origin"] == origin, ["mean", "q0.25", "q0.75"]
    assert first.sum() == 6 * HORIZON
    np.testing.assert_array_equal(other[first][columns], honest[first][columns])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "--horizon N"),
        (QUICK, "'price' has no value for '000' at 2024-04-30"),
        ([*QUICK, "--out", "shops.csv"], "exists"),
        ([*QUICK, "--save", "shops.csv"], "another --save"),
        ([*QUICK, "--out", "x.pdf"], ".csv"),
        ([*QUICK, "--quantiles", "low"], "--quantiles takes numbers"),
        ([*QUICK, "--total", "9"], "past the horizon"),
        (["--model", "shops.csv"], "not a saved forecaster"),
        ([*QUICK, "--model", "m.zip"], "drop --steps"),
    ],
)
def test_a_mistake_is_named_before_any_training(folder, capsys, words, message):
    assert main(["forecast", "shops.csv", *words]) == 1
    error = capsys.readouterr().err
    assert message in error
    assert "Training" not in error
    assert [file.name for file in folder.iterdir()] == ["shops.csv"]


def test_names_may_hold_dots_and_commas(folder, history, capsys):
    history.rename(columns={"price": "Price, net"}).to_csv("v1.2.csv", index=False)
    words = ["forecast", "v1.2.csv", "--horizon", "2", "--known", "Price, net", "event,visits"]
    assert main([*words, "--template", "future.csv"]) == 0
    assert list(pd.read_csv("future.csv")) == ["unique_id", "ds", "Price, net", "event", "visits"]
    (folder / "v1.2-forecast.csv").touch()
    assert main(words) == 1
    assert "v1.2-forecast.csv exists" in capsys.readouterr().err
