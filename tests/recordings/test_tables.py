"""Tables and folders of them, as people save them."""

import itertools

import numpy as np
import pandas as pd
import pytest

from tcnjax.data import Recordings
from tcnjax.series import pieces
from tests.recordings.support import walk

CHANNELS = ["acc x", "gyro"]


def read(path, task="segment", label=("activity",), **settings):
    return Recordings(task, label=label, **settings).read(path, None)


def labels(recorded):
    return [recorded.labels[at] for at in recorded.y]


def untidy(frame, file):
    text = frame.to_csv(sep=";", decimal=",", index=False).replace(";sit\n", ";sit\n;;;\n", 40)
    file.write_text(f"Exported by the logger\n\n{text}", "utf-8-sig")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("b.csv", lambda frame, file: frame.to_csv(file, index=False)),
        ("b.csv", lambda frame, file: frame.to_csv(file)),
        ("b.csv.gz", lambda frame, file: frame[::-1].to_csv(file, index=False)),
        (
            "b.csv",
            lambda frame, file: frame.sample(frac=1, random_state=0).to_csv(file, index=False),
        ),
        (
            "b.tsv",
            lambda frame, file: (
                frame.iloc[:, ::-1].rename(columns=str.upper).to_csv(file, sep="\t", index=False)
            ),
        ),
        ("b.csv", untidy),
        ("b.parquet", lambda frame, file: frame.to_parquet(file)),
    ],
)
def test_a_file_saved_another_way_gives_the_same_recording(tmp_path, monkeypatch, name, save):
    for size in ("_FIRST_CHARACTERS", "_CHARACTERS", "_CELLS"):
        monkeypatch.setattr(pieces, size, 1000)
    frame = walk(0, 400)
    frame.loc[[5, 333], "gyro"] = np.nan
    frame.to_csv(tmp_path / "a.csv", index=False)
    save(frame, tmp_path / name)
    found = read(tmp_path)
    assert (found.channels, found.names) == (CHANNELS, ["a.csv", name])
    for x in found.x:
        np.testing.assert_array_equal(x[:], frame[CHANNELS])
    assert labels(found) == frame.activity.tolist() * 2


def test_a_slip_far_down_is_named_by_its_row(tmp_path):
    frame = walk(0, 5000).astype({"gyro": object})
    frame.loc[4000, "gyro"] = "oops"
    frame.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ValueError, match="row 4002, column 'gyro': 'oops' is not a number"):
        read(tmp_path / "a.csv")


def test_one_table_holds_many_recordings_and_their_groups(tmp_path):
    parts = [walk(n).assign(Patient=f"00{n // 2}", trial=n % 2, label=-n) for n in range(6)]
    mixed = pd.concat(parts).sort_values("time", kind="stable")
    mixed.to_csv(tmp_path / "a.csv", index=False)
    found = read(tmp_path / "a.csv", "classify", label=())
    assert (found.channels, labels(found)) == (CHANNELS, [0, -1, -2, -3, -4, -5])
    assert found.groups == ["000", "000", "001", "001", "002", "002"]
    np.testing.assert_array_equal(found.x[3][:], parts[3][CHANNELS])


def test_subfolders_are_classes_or_else_groups(tmp_path):
    for n, folder in enumerate("aabbcc"):
        (tmp_path / folder).mkdir(exist_ok=True)
        walk(n).to_csv(tmp_path / folder / f"{n}.csv", index=False)
    (tmp_path / "README.txt").write_text("Notes")
    classes = read(tmp_path, "classify", label=())
    assert (labels(classes), classes.groups) == (list("aabbcc"), None)
    assert read(tmp_path).groups == list("aabbcc")


def saved(folder, frames):
    for name, frame in frames.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        frame.to_csv(folder / name, index=False)
    return folder


@pytest.mark.parametrize(
    "layout", ["s{who}/{what}/1.csv", "{what}/Subject_{who}/1.csv", "s{who}/day {what}/1.csv"]
)
def test_a_subject_in_the_path_is_a_group_however_many_classes_there_are(tmp_path, layout):
    cases = sorted(
        itertools.product("123", "abcd"), key=lambda c: layout.format(who=c[0], what=c[1])
    )
    frames = {layout.format(who=who, what=what): walk(0, 9)[CHANNELS] for who, what in cases}
    found = read(saved(tmp_path, frames), "classify", label=())
    assert [
        (g[-1], label[-1]) for g, label in zip(found.groups, labels(found), strict=True)
    ] == cases


def test_folders_of_one_class_each_are_no_groups(tmp_path):
    frames = {f"{what}/1.csv": walk(0, 9).assign(activity=what) for what in "abc"}
    assert read(saved(tmp_path, frames)).groups is None


def test_a_number_in_the_name_of_a_file_keeps_its_decimals(tmp_path):
    found = read(saved(tmp_path, {"12.5.csv.gz": walk(0, 9)}), "regress", ("file",))
    assert found.y.tolist() == [[12.5]]


def test_a_lone_y_is_a_channel(tmp_path):
    frame = walk(0, 9)[["time", "gyro"]].rename(columns={"gyro": "y"})
    found = read(saved(tmp_path, {"a/1.csv": frame}), "classify", label=())
    assert (found.channels, labels(found)) == (["y"], ["a"])


def test_columns_that_measure_nothing_are_no_channels(tmp_path):
    frame, rows = walk(0, 400), np.arange(400)
    false = {
        "code": frame.activity.factorize()[0] + 3,
        "frame": rows % 128,
        "sequence": rows % 256,
        "ArrivalTime": rows // 50,
        "sensorID": rows // 200,
        "notes": np.where(rows == 300, "the strap slipped", None),
    }
    true = {"switch": rows // 30 % 2, "steps taken": rows // 7, "weight": 70}
    found = read(saved(tmp_path, {"a.csv": frame.assign(**false, **true)}))
    assert (found.channels, found.names) == ([*CHANNELS, *true], ["a.csv"])
    np.testing.assert_array_equal(found.x[0][:], frame.assign(**true)[found.channels])
    assert read(tmp_path, channels=("gyro", "code")).channels == ["gyro", "code"]


def test_a_subject_comes_before_the_arm_of_a_study(tmp_path):
    frame = pd.concat(walk(n, 9).assign(group=n % 2, **{"Subject No": n}) for n in range(4))
    assert read(saved(tmp_path, {"a.csv": frame})).groups == list("0123")


def test_labels_saved_by_numpy_are_whole_numbers(tmp_path):
    np.savetxt(tmp_path / "a.txt", [[0.3, -1], [0.1, 2], [0.7, 2]])
    assert labels(read(tmp_path, label=("1",))) == [-1, 2, 2]


def test_times_keep_their_digits_and_a_temperature_is_no_time(tmp_path):
    frame = walk(0, 5000).rename(columns={"gyro": "T"})
    frame["time"] = 1_700_000_000_000_000_001 + 7 * np.arange(5000)
    frame.to_csv(tmp_path / "a.csv", index=False)
    found = Recordings().read(tmp_path, None, optional=["label"])
    assert (found.channels, found.times.tolist()) == (["acc x", "T"], frame.time.tolist())


def test_a_target_that_changes_is_one_a_step(tmp_path):
    walk(0).assign(age=61.5).to_csv(tmp_path / "a.csv", index=False)
    assert read(tmp_path, "regress", ("age",)).y.tolist() == [[61.5]]
    assert read(tmp_path, "regress", ("age", "gyro")).y.shape == (120, 2)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (
            lambda frame: frame,
            {"task": "classify"},
            "label changes within the recording a.csv, from '.*' to '",
        ),
        (lambda frame: frame, {"label": ()}, "choose one of .* with --label"),
        (lambda frame: frame, {"group": "site"}, "no column 'site'"),
        (lambda frame: frame.drop(columns="gyro"), {}, "differ in the channels 'gyro'"),
        (lambda frame: pd.concat([frame, frame]), {}, "row 122: the time goes back"),
        (
            lambda f: pd.concat([f, f.assign(time=f.time + 0.001)]),
            {},
            "row 122: the time goes back",
        ),
    ],
)
def test_bad_tables_are_named(tmp_path, change, settings, message):
    walk(0).to_csv(tmp_path / "a.csv", index=False)
    change(walk(1)).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(ValueError, match=message):
        read(tmp_path, **settings)


@pytest.mark.parametrize(
    ("layout", "classes"),
    [("{side}/{label}", ["bus", "train"]), ("{label}/{side}", ["bus", "tram"])],
)
@pytest.mark.parametrize("sides", [("Train", "test"), ("train", "val", "test")])
def test_folders_named_for_splits_are_those_splits(tmp_path, layout, classes, sides):
    for n, (side, label, _) in enumerate(itertools.product(sides, classes, range(5))):
        (folder := tmp_path / layout.format(side=side, label=label)).mkdir(
            exist_ok=True, parents=True
        )
        walk(n)[CHANNELS].to_csv(folder / f"{n}.csv", index=False)
    source = Recordings(path=str(tmp_path)).load(0)
    names = {split: [each.name for each in part] for split, part in source.recordings.items()}
    assert source.labels == classes
    assert [name.count("test/") for name in names["test"]] == [1] * 10
    assert not any("test/" in name or "val/" in name for name in names["train"])
    assert len(names["validation"]) == (10 if "val" in sides else 2)


def test_a_copy_of_the_number_to_predict_is_no_channel(tmp_path):
    frame = walk(0, 300)[CHANNELS].assign(load=np.random.default_rng(0).normal(size=300))
    frame.assign(load_checked=frame.load.where(frame.index > 9)).to_csv(tmp_path / "a.csv")
    found = read(tmp_path / "a.csv", "regress", ("load",))
    assert found.channels == CHANNELS
    assert "'load_checked' repeats the target, so it is no channel." in found.notes


def test_an_accent_is_the_same_however_it_is_composed(tmp_path):
    spellings = np.resize(["caf\u00e9", "cafe\u0301"], 120)
    walk(0).assign(activity=spellings, subject=spellings).to_csv(tmp_path / "a.csv", index=False)
    found = read(tmp_path / "a.csv", "classify")
    assert (found.labels, found.groups) == (["caf\u00e9"], ["caf\u00e9"])
