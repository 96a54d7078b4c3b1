"""The gradient report, on tiny runs, in a browser."""

import json

import numpy as np
import pytest

import tcnjax
from tcnjax.cli import main
from tcnjax.reports.gradients import columns
from tcnjax.reports.gradients.charts import CHARTS
from tcnjax.training import probing
from tests.support import tiny_config, train

HOSTILE = "<script>$x^$&amp;"
TCN = {"body.channels": (3,), "body.kernel_size": 4, "steps": 4, "keep_steps": (2,)}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Two seeds of a TCN, and a GRU that reads ragged lines of text."""
    folder = tmp_path_factory.mktemp("report")
    with pytest.warns(UserWarning, match="sees only 7"):
        runs = [train(tiny_config(folder / f"tcn-{seed}", **TCN, seed=seed)) for seed in (0, 1)]
    (lines := folder / "lines.txt").write_text(
        "\n".join("ab" * (n % 5) + str(n) for n in range(40))
    )
    config = tcnjax.Config.load("names", steps=2, body=tcnjax.GRU(4), out=str(folder / HOSTILE))
    runs.append(train(config.with_data_at(lines)))
    paths = [str(run.folder.path) for run in runs]
    assert main(["analyze", *paths, "--out", str(folder / "<b>.html"), "--quiet"]) == 0
    return folder / "<b>.html", runs


@pytest.mark.slow
def test_the_page_shows_every_figure_and_names_as_text(report, page):
    page.goto(report[0].as_uri())
    assert page.locator("tbody th").all_inner_texts() == ["tcn\n2 seeds", HOSTILE]
    assert page.locator("tbody td:first-of-type").all_inner_texts() == ["0", "2", "4", "0", "2"]
    assert page.locator("p code").inner_text() == "<b>-files"
    assert page.locator("script").count() == 1
    widths = page.eval_on_selector_all("figure img", "all => all.map(img => img.naturalWidth)")
    assert len(widths) == page.locator("img + figcaption").count() == len(CHARTS)
    assert min(widths) > 500
    page.get_by_role("link", name="Curvature").click()
    assert page.locator("#eigenvalues").bounding_box()["y"] < 200


@pytest.mark.slow
def test_the_folder_has_a_pdf_of_each_figure_and_the_librarys_numbers(report):
    folder, runs = report[0].with_name("<b>-files"), report[1]
    assert {f.stem for f in folder.glob("*.pdf") if f.read_bytes().startswith(b"%PDF")} == {
        chart.name for chart in CHARTS
    }
    tcn, gru = json.loads((folder / "numbers.json").read_text())
    lags = probing.from_json(tcn["probes"])["lags"].sel(layer="input", run=1, step=4)
    run = tcnjax.load(runs[1].folder.path, "last")
    x = run.source.batch(0, 0, 32).inputs
    expected = tcnjax.analysis.lag_sensitivity(
        lambda x: run.model.apply(run.variables, x).point(), x
    )
    np.testing.assert_allclose(lags.sensitivity, expected, rtol=1e-4)
    assert lags.theoretical == lags.measured == 7

    lags = probing.from_json(gru["probes"])["lags"]
    assert "body/layer_0/hidden" in lags.layer
    assert (lags.sensitivity.sel(layer="input", lag=0) == 0).all()  # It predicts that token.
    assert (lags.holes.sel(layer="input") == 0).all()


@pytest.mark.parametrize(
    ("out", "taken", "message"),
    [
        ("r.html", "r.html", "r.html exists"),
        ("r.html", "r-files", "r-files exists"),
        ("r.pdf", "other", "end --out with .html"),
        ("r.html", "other", "is not a run folder"),
    ],
)
def test_nothing_is_replaced_or_left_behind(tmp_path, capsys, out, taken, message):
    (tmp_path / taken).write_text("mine")
    assert main(["analyze", str(tmp_path / "none"), "--out", str(tmp_path / out)]) == 1
    assert message in capsys.readouterr().err
    assert {f.name: f.read_text() for f in tmp_path.iterdir()} == {taken: "mine"}


@pytest.mark.parametrize(
    ("groups", "names"),
    [
        ([["/r/jsb"]], ["jsb"]),
        ([["/r/a/seed-0", "/r/a/seed-1"], ["/r/b/seed-0"]], ["a", "b"]),
        ([["/r/k3-s1", "/r/k3-s2"], ["/r/k5"]], ["k3-s", "k5"]),
        ([["/x/run"], ["/y/run"]], ["x/run", "y/run"]),
        ([["/r/a1", "/r/a2"], ["/r/a3", "/r/a4"]], ["a1", "a3"]),
        ([["/r/one", "/r/two"], ["/r/b"]], ["one", "b"]),
    ],
)
def test_columns_get_short_names_that_differ(groups, names):
    assert columns.short_names(groups) == names
