"""The study of gradients: its sweeps load, its page shows its records, and a record is right."""

import pytest

from experiments.gradients import report
from experiments.gradients.__main__ import HERE, record
from tcnjax.training.sweep import Sweep
from tests.support import train


def test_the_page_shows_the_committed_records():
    page = (HERE.parents[1] / "docs" / "gradient-study.md").read_text()
    assert [table for table in report.tables(HERE / "results") if table not in page] == []


@pytest.mark.parametrize("study", report.STUDIES)
def test_every_variant_has_three_seeds(study):
    members = Sweep.load(HERE / "sweeps" / f"{study}.toml").members
    assert [member.config.seed for member in members] == [0, 1, 2] * (len(members) // 3)


@pytest.mark.slow
def test_a_record_holds_the_start_and_the_end(tmp_path):
    config = Sweep.load(HERE / "sweeps" / "depth.toml").members[0].config
    small = {"body.channels": (4, 4), "body.stacks": 1, "data.length": 12, "data.train_size": 99}
    found = record("both", train(config.updated(small), steps=60, out=str(tmp_path)))
    assert [len(row) for row in found["by_lag"] + found["by_block"]] == [12, 12, 2, 2]
    assert found["by_lag"][0] != found["by_lag"][1]
