"""Labels, splits, scaling and windows, before any model sees them."""

import numpy as np
import pytest

import tcnjax
from tcnjax import disk_arrays
from tcnjax.data import Recordings
from tcnjax.data.recordings import scores
from tcnjax.training.plan import Plan
from tests.recordings.support import members, noise, source

X, Y = noise(40, 30, 3), np.arange(40) % 2
STEPS = (X[..., 0] > 0).astype(int)
SPLITS = ("train", "validation", "test")


@pytest.mark.parametrize(
    ("task", "arrays", "message"),
    [
        ("classify", {"x": X.transpose(0, 2, 1)}, "channels and time seem swapped"),
        ("segment", {"x": X.transpose(0, 2, 1), "y": STEPS}, "channels and time seem swapped"),
        ("classify", {"x": X.transpose(0, 2, 1), "lengths": [30] * 40}, "seem swapped"),
        ("classify", {"y": Y[:39]}, "x has 40 examples but y has 39"),
        ("classify", {"group": Y[:3]}, "but group has 3"),
        ("classify", {"y": np.full(40, "a")}, "a single class, 'a'"),
        ("classify", {"y": STEPS}, "use the segment preset"),
        ("segment", {}, "use the classify preset"),
        ("classify", {"y": X[:, 0, 0]}, "use the regress preset"),
        ("regress", {"y": np.full(40, "a")}, "not numbers"),
        ("classify", {"x": np.where(X > 3, np.inf, X)}, "infinite"),
        ("classify", {"lengths": [0] * 40}, "1 or more"),
        ("classify", {"group": Y}, "2 groups cannot fill"),
        ("classify", {"y": None}, "no array 'y'"),
    ],
)
def test_bad_arrays_are_named(task, arrays, message):
    with pytest.raises(ValueError, match=message):
        source(task, **{"x": X, "y": Y} | arrays)


def test_a_pickle_is_refused_and_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.savez(tmp_path / "a.npz", x=np.array([Trap()]), y=Y)
    with pytest.raises(ValueError, match=r"x in .* is a pickled array"):
        Recordings(path=str(tmp_path / "a.npz")).load(0)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_a_large_x_is_read_from_disk(tmp_path, monkeypatch, save, order):
    monkeypatch.setattr(disk_arrays, "_SMALL_BYTES", 0)
    save(tmp_path / "a.npz", other=Y, X=np.asarray(X, ">f8", order))
    x = disk_arrays.read_arrays(tmp_path / "a.npz", {"x"})["x"]
    assert isinstance(x, disk_arrays.DiskArray)
    np.testing.assert_array_equal(x[7, 5:9], X[7, 5:9])


def test_groups_stay_whole_and_a_rare_class_is_on_every_side():
    group = np.arange(200) // 5
    y = np.where(group < 7, "rare", "usual")
    found = source(x=noise(200, 8, 2), y=y, group=group)
    sides = [set(group[members(found, split)]) for split in SPLITS]
    assert sum(map(len, sides)) == len(set.union(*sides)) == 40
    assert [len(side) for side in sides] == [28, 6, 6]
    assert all("rare" in y[members(found, split)] for split in SPLITS)


def test_a_group_is_one_however_it_is_spelled():
    person = np.arange(40) // 4
    spellings = ["Zo\u00eb", "zo\u00eb", "Zoe\u0308", "ZOE\u0308"] * 10
    found = source(x=X, y=Y, group=np.char.add(spellings, person.astype(str)))
    assert sum(len(set(person[members(found, split)])) for split in SPLITS) == 10


def test_the_largest_of_three_groups_trains():
    group = np.repeat([0, 1, 2], [28, 6, 6])
    for seed in range(6):
        assert len(Recordings().from_arrays(seed, x=X, y=Y, group=group).recordings["train"]) == 28


def test_a_single_group_is_split_as_if_there_were_none():
    assert members(source(x=X, y=Y, group=[7] * 40), "test") == members(source(x=X, y=Y), "test")


def test_a_class_of_one_example_is_trained_on():
    found = source(x=X, y=np.r_[9, Y[1:]])
    assert 0 in members(found, "train")
    assert "nothing of class 9" in found.notes


def test_windows_that_overlap_are_found_without_a_group():
    long = noise(10, 100, 2)
    x = np.array([row[start : start + 40] for row in long for start in range(0, 61, 20)])
    order = np.random.default_rng(0).permutation(40)
    found = source(x=x[order], y=Y)
    sides = [set(order[members(found, split)] // 4) for split in SPLITS]
    assert sum(map(len, sides)) == 10
    with pytest.raises(ValueError, match="overlap or repeat"):
        source(x=x[:4], y=Y[:4])


def test_one_long_recording_is_cut_in_time_before_its_windows():
    x = np.arange(5000.0)[:, None]
    found = source("segment", x=x, y=np.arange(5000) // 50 % 2, window=600)
    steps = {}
    for split, rng in zip(SPLITS, (np.random.default_rng(0), None, None), strict=True):
        examples = found.splits[split]
        batch = examples.take(np.arange(len(examples)).repeat(9), slice(None), rng)
        raw = batch.inputs * found.form.scale[0] + found.form.mean[0]
        steps[split] = (round(raw.min()), round(raw.max()))
    assert steps == {"train": (0, 3499), "validation": (3500, 4249), "test": (4250, 4999)}


@pytest.mark.parametrize("causal", [True, False])
def test_evaluation_scores_each_step_once_with_its_whole_field(causal):
    sizes = [7, 50, 101, 300, 33, 64, 90, 220, 151, 49]
    x = [1000 * at + np.arange(size, dtype=float)[:, None] for at, size in enumerate(sizes)]
    y = [np.where(np.arange(size) % 9, np.arange(size) % 2, -1) for size in sizes]
    body = tcnjax.TCN((4, 4), causal=causal)
    found = source("segment", x=x, y=y, window=40, ignore=("-1",)).fitted(body, None)
    seen, (before, after) = [], (12, 0) if causal else (6, 6)
    for split in SPLITS:
        for batch in found.evaluation_batches(split, 4):
            raw = np.round(batch.inputs[..., 0] * found.form.scale[0] + found.form.mean[0])
            for row, place in np.argwhere(batch.weights):
                which, step = divmod(int(raw[row, place]), 1000)
                assert place >= min(before, step)
                assert 39 - place >= min(after, sizes[which] - 1 - step)
                assert batch.targets[row, place] == y[which][step]
                seen.append((which, step))
    assert sorted(seen) == [(at, s) for at, size in enumerate(sizes) for s in range(size) if s % 9]


def test_channels_are_standardized_on_training_steps_alone():
    lengths = 10 + np.arange(40) // 2
    x = np.where(np.arange(30)[:, None] < lengths[:, None, None], X.astype(float), 1e9)
    x[:, 3, 1], x[..., 2] = np.nan, 1e9 + x[..., 2] / 100
    found = source(x=x, y=Y, lengths=lengths, jitter=0)
    steps = np.concatenate([x[at, : lengths[at]] for at in members(found, "train")])
    np.testing.assert_allclose(found.form.mean, np.nanmean(steps, axis=0))
    np.testing.assert_allclose(found.form.scale, np.nanstd(steps, axis=0), rtol=1e-4)
    batch = found.batch(0, 0, 28)
    assert batch.inputs[:, 3, [1, 3]].tolist() == [[0, 1]] * 28
    assert batch.inputs[batch.mask][:, 2].std() == pytest.approx(1, abs=1e-3)


def test_rare_classes_weigh_more_in_training_alone():
    found = source(x=noise(100, 5, 1), y=np.arange(100) < 20)
    batch = found.batch(0, 0, 70)
    assert batch.weights[batch.targets == 1][0] / batch.weights.min() == pytest.approx(2)
    assert next(found.evaluation_batches("test", 15)).weights.tolist() == [1] * 15


def test_jitter_is_a_share_of_what_varies_within_a_class():
    y = np.arange(1000) % 2
    x = np.stack([y + noise(1000) / 1e4, noise(1000, seed=1)], axis=1)[:, None].repeat(3, axis=1)
    plain, shifted = (source(x=x, y=y, jitter=j).batch(0, 0, 700).inputs for j in (0, 0.5))
    np.testing.assert_allclose((shifted - plain).std(axis=(0, 1)), [0, 0.5], atol=0.04)


def test_the_field_is_sized_from_the_data_unless_the_depth_is_given():
    def field(steps, **changes):
        config = tcnjax.Config.load("classify", changes)
        plan = Plan.of(config, source=source(x=noise(10, steps, 1), y=Y[:10]))
        return plan.model.body.receptive_field, plan.model.body.first_width

    assert [field(20)[0], field(100)[0], field(100, field=10)[0]] == [29, 125, 13]
    assert field(100, **{"body.channels": "8"}) == (125, 8)
    assert field(100, **{"body.channels": "8,8"}) == (13, 8)
    assert field(100, readout="last")[0] == 253  # It reads both ways.


def test_scores_by_class_match_a_count_by_hand():
    truth, guess = np.array([0, 0, 0, 1, 1, 2]), np.array([0, 0, 1, 1, 0, 0])
    found, details = scores.of_classes(truth, guess, ["a", "b", "c", "d"])
    assert found == pytest.approx({"accuracy": 0.5, "f1": (4 / 7 + 1 / 2 + 0) / 3})
    assert details["confusion"] == [[2, 1, 0, 0], [1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]]
    assert [(each["precision"], each["recall"]) for each in details["classes"]] == [
        *((0.5, 2 / 3), (0.5, 0.5), (None, 0), (None, None))
    ]
