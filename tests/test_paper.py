"""The suite of the TCN paper's experiments, on a task that takes seconds."""

import jax
import pytest

import tcnjax
from experiments.paper import costs, plots, records, studies, table, training
from experiments.paper.__main__ import PAGE, RESULTS
from experiments.paper.entries import ENTRIES, TUNED, Entry
from tests.support import assert_close, compiled, normal, randomized

SMALL = {"length": 5, "train_size": 64, "validation_size": 16, "test_size": 16}


class Tiny(Entry):
    def config(self, seed):
        changes = {f"data.{key}": value for key, value in SMALL.items()}
        changes |= {"body.channels": [4, 4], "body.kernel_size": 4, "steps": 6}
        return super().config(seed).updated(changes)


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)
def test_every_entry_names_its_body(entry):
    body = type(entry.config(0).body).__name__
    assert body in (("TCN", "WaveNet") if entry.body == TUNED else (entry.body,))


def test_the_page_shows_the_committed_records():
    assert table.markdown(RESULTS) in PAGE.read_text()


@pytest.mark.slow
def test_an_entry_is_cut_to_its_time_recorded_and_not_repeated(tmp_path, monkeypatch):
    usual = next(entry for entry in ENTRIES if entry.name == "copy-1000-tcn")
    entry, results = Tiny(usual.task, usual.body, usual.minutes), tmp_path / "results"
    monkeypatch.setattr(training, "_steps_within", lambda *_: 4)
    monkeypatch.setattr(training, "_QUICK_SECONDS", 0)
    training.run(entry, tmp_path / "runs", 3, None, results)
    training.run(entry, tmp_path / "unused", 3, None, results)
    assert not (tmp_path / "unused").exists()

    (record,) = records.read(results, entry.name)
    assert (record["steps"], record["config"]["data"]["length"]) == (4, 5)
    assert record["test"]["recalled"] < 0.5
    (row,) = [line for line in table.markdown(results).splitlines()[2:] if "not run" not in line]
    assert row.startswith("| copy 1000, loss | TCN | 3.5e-5 |")
    assert "| 4, cut short from 6 |" in row
    plots.draw(results)
    assert (results / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_study_records_each_variant_once_and_is_drawn(tmp_path, monkeypatch):
    tiny = tmp_path / "field.toml"
    tiny.write_text(
        'preset = "adding"\nsteps = 2\nbody.channels = [4]\n'
        + "".join(f"data.{key} = {value}\n" for key, value in SMALL.items())
        + "[sweep.grid]\nbody.kernel_size = [3, 4]\n"
    )
    monkeypatch.setitem(studies.FILES, "field", tiny)
    for runs in ("runs", "unused"):
        for variant in studies.variants("field", tmp_path / runs):
            variant.run(tmp_path)
    assert not (tmp_path / "unused").exists()
    assert [seeds[0]["receptive_field"] for seeds in studies.read("field", tmp_path)] == [5, 7]
    plots.draw(tmp_path)
    assert [file.name for file in tmp_path.glob("*.png")] == ["reach.png"]


@pytest.mark.parametrize("last", [None, 1])
def test_the_timed_samplers_compute_the_same(last):
    body, x = tcnjax.TCN((4, 4), kernel_size=2), normal(1, 12, 1)
    variables = randomized(body, x)
    expected = compiled(body, variables)(x)
    for step, state in (costs.cached(body, variables), costs.uncached(body, variables, last)):
        _, y = jax.lax.scan(lambda s, x, f=step: f(s, x)[::-1], state, x[0, :, None, None])
        # Before that, the window is still partly zeros, which are not padding to a bias.
        full = slice(body.receptive_field - 1, None)
        assert_close(y[full, 0, 0], expected[0, full])
