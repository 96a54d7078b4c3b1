"""Probes that the config asks for during training."""

import jax
import numpy as np
import pytest
import xarray as xr

import tcnjax
from tcnjax import analysis, hardware
from tcnjax.analysis.suite import PROBES
from tcnjax.training import probing
from tests.support import assert_close, outcome, tiny_config, train

QUICK = {"body.channels": (3, 3), "body.kernel_size": 4, "steps": 6, "log_every": 4}


@pytest.mark.slow
def test_every_probe_is_logged_on_a_mesh_as_one_device_finds_it_and_changes_nothing(tmp_path):
    probed = {"probes": tuple(PROBES), "probe_every": 3, "sharding": "parameters"}
    run = train(tiny_config(tmp_path / "probed", **QUICK, **probed))
    train(tiny_config(tmp_path / "plain", **QUICK, sharding="parameters"))
    assert_close(outcome(tmp_path / "probed")[1], outcome(tmp_path / "plain")[1], tolerance=0)
    assert not (tmp_path / "plain" / "probes").exists()

    rows = {row["step"]: row["probes"] for row in run.metrics if "probes" in row}
    assert list(rows) == [3, 6]
    logged = run.probes
    assert {name: found.step.values.tolist() for name, found in logged.items()} == {
        name: [0, 3, 6] for name in PROBES
    }
    eigenvalue = logged["curvature"].eigenvalue.sel(step=6, rank=1)
    assert rows[6]["curvature"]["eigenvalue/1"] == pytest.approx(float(eigenvalue), rel=1e-3)
    _, (step, subject) = probing.kept_subjects(run)
    for name in ("lags", "activations", "parameters", "examples"):
        alone = probing.along("step", {step: {name: PROBES[name](subject)}})[name]
        xr.testing.assert_allclose(logged[name].sel(step=[6]), alone, rtol=1e-2, atol=1e-7)


def test_the_update_is_the_one_that_the_trainer_makes_from_that_gradient(tmp_path):
    changes = QUICK | {"body.dropout": 0.0, "batch_size": 32, "steps": 1, "data.train_size": 32}
    run = train(tiny_config(tmp_path, **changes, probes=("parameters",), keep_steps=(0,)))
    before = tcnjax.load(tmp_path, 0).trained_params
    moved = jax.tree.map(np.subtract, run.trained_params, before)["head"]["projection"]
    found = run.probes["parameters"].sel(step=0, layer="head/projection")["update"]
    assert found == pytest.approx(np.linalg.norm(np.append(*moved.values())), rel=1e-3)


def test_each_device_computes_only_its_own_rows():
    layout, x = hardware.Layout.over_devices(16, devices=jax.devices("cpu")), np.ones((16, 4, 1))
    shapes = set()

    def fn(x):
        jax.debug.inspect_array_sharding(x, callback=lambda s: shapes.add(s.shard_shape(x.shape)))
        return x

    analysis.lag_sensitivity(fn, jax.device_put(x, layout.by_row))
    assert shapes == {(2, 4, 1)}
