"""The measurement of time and memory as inputs grow."""

import json
import subprocess
import sys

import pytest

from experiments.growth import commands
from experiments.growth.__main__ import KINDS, PAGE, RESULTS, table
from experiments.growth.cases import run_command
from tcnjax import cli

ROOT = PAGE.parents[1]


@pytest.mark.parametrize("kind", KINDS)
def test_the_page_shows_every_case_as_it_was_recorded(kind):
    records = json.loads(RESULTS.read_text())
    assert [len(records[case.name]) for case in KINDS[kind]] == [
        len(case.sizes) for case in KINDS[kind]
    ]
    assert table(kind, records) in PAGE.read_text()


def test_every_command_has_a_case():
    assert {case.name.split()[1].rstrip(",") for case in commands.CASES} == set(cli._COMMANDS)


def test_a_failed_command_is_not_timed():
    with pytest.raises(RuntimeError, match="no-such-preset"):
        run_command("presets", "no-such-preset")


@pytest.mark.slow
def test_a_larger_input_shows_in_the_memory(tmp_path):
    # From a process of its own, as a child's peak starts from that of its parent.
    words = ["--only", "mu_law", "--out", tmp_path / "out.json"]
    subprocess.run([sys.executable, "-m", "experiments.growth", *words], cwd=ROOT, check=True)
    ((small, _, large),) = json.loads((tmp_path / "out.json").read_text()).values()
    assert large["megabytes"] > small["megabytes"] + 200
