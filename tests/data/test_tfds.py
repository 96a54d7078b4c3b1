import concurrent.futures
import gzip
import io
import json
import os
import subprocess
import sys
import tracemalloc

import jax
import numpy as np
import PIL.Image
import pytest
import scipy.io
import tensorflow_datasets as tfds
from tensorflow_datasets.core import community
from tensorflow_datasets.core.utils import gcs_utils

import tcnjax
from tcnjax.cli import main
from tcnjax.data import MNIST, TFDS, Music, Windows
from tcnjax.data.mnist import read_mnist
from tcnjax.data.ptb import read_sentences
from tcnjax.heads import Bernoulli, Categorical, SquaredError

Tensor, Label = tfds.features.Tensor, tfds.features.ClassLabel
SIGNAL = Tensor(shape=(None, 2), dtype=np.float32)
TOKENS = Tensor(shape=(None,), dtype=np.int32)
SENTENCES = {
    "train": ["the cat sat", "a dog ran far", "the <unk> ran"] * 4,
    "valid": ["a cat ran", "the dog sat"],
    "test": ["far far", "the cat ran", "a dog"],
}


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """Fresh folders, and a failure as soon as TFDS so much as names a path in the cloud."""
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("TCNJAX_DATA", str(tmp_path))
    monkeypatch.setattr(gcs_utils, "gcs_path", lambda *_: pytest.fail("looked in the bucket"))
    monkeypatch.setattr(community, "community_register", lambda: pytest.fail("read the catalogue"))
    yield
    assert "tensorflow" not in sys.modules


def prepare(features, keys=None, name="mine", file_format="array_record", **splits):
    """Prepares a user's set, in two shards. Each split is a list of tuples of the features."""

    class Info(tfds.core.DatasetInfo):
        def initialize_from_bucket(self):
            pass

    class Mine(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            described = tfds.features.FeaturesDict(features)
            return Info(
                builder=self, features=described, supervised_keys=keys, disable_shuffling=True
            )

        def _split_generators(self, dl_manager):
            return {split: self._generate_examples(rows) for split, rows in splits.items()}

        def _generate_examples(self, rows):
            yield from enumerate(dict(zip(features, row, strict=True)) for row in rows)

    Mine.name = name
    builder = Mine(data_dir=os.environ["TFDS_DATA_DIR"], file_format=file_format)
    shards = min(2, *map(len, splits.values()))
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False, num_shards=shards)
    )
    return builder.data_path


def signals(count, offset=0.0):
    """Record i has 3 + i steps, and the label i % 3."""
    rng = np.random.default_rng(count)
    return [(rng.normal(offset, (1, 20), (3 + i, 2)).astype("f"), i % 3) for i in range(count)]


def prepare_signals(name="mine", **splits):
    return prepare({"signal": SIGNAL, "label": Label(num_classes=4)}, None, name, **splits)


def labelled(name="mine", **fields):
    return TFDS(f"tfds:{name}", "signal", "label", **fields)


def whole(source, split):
    (batch,) = source.evaluation_batches(split, len(source.splits[split]))
    return batch


def write_mnist(folder, **parts):
    (folder / "mnist").mkdir()
    for part, (images, labels) in parts.items():
        for name, array in (("images-idx3", images.reshape(-1, 28, 28)), ("labels-idx1", labels)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            raw = gzip.compress(header + array.astype(np.uint8).tobytes(), 1)
            (folder / "mnist" / f"{part}-{name}-ubyte.gz").write_bytes(raw)


def write_ptb(folder):
    (folder / "ptb").mkdir()
    for part, lines in SENTENCES.items():
        (folder / "ptb" / f"ptb.{part}.txt").write_text("".join(f" {line} \n" for line in lines))


def source_of(preset, name, overrides=None):
    return tcnjax.Config.load(preset, overrides).with_data_at(name).data.load(0)


@pytest.mark.parametrize("preset", ["smnist", "pmnist"])
def test_mnist_gives_the_batches_of_the_file_reader(tmp_path, preset):
    rng = np.random.default_rng(0)
    digits = {
        part: (rng.integers(256, size=(count, 784)), rng.integers(10, size=count))
        for part, count in (("train", 30), ("t10k", 10))
    }
    write_mnist(tmp_path, **digits)
    ours = source_of(preset, "tfds:tcnjax_mnist", {"data.validation_size": 7})
    files = MNIST(permuted=preset == "pmnist", validation_size=7).load(0)
    assert (ours.head, ours.readout) == (files.head, files.readout)
    for split in files.splits:
        got, expected = whole(ours, split), whole(files, split)
        pixels = got.inputs * ours.codec["scale"] + ours.codec["mean"]
        np.testing.assert_allclose(pixels, (expected.inputs * 0.3081 + 0.1307) * 255, atol=1e-3)
        jax.tree.map(np.testing.assert_array_equal, got[1:], expected[1:])


def test_music_gives_the_batches_of_the_file_reader(tmp_path):
    rng, pieces = np.random.default_rng(0), np.empty((3, 1, 4), object)
    pieces.flat[:] = [rng.integers(2, size=(2 + i, 88), dtype=np.uint8) for i in range(12)]
    (tmp_path / "polyphonic_music").mkdir()
    cells = dict(zip(("traindata", "validdata", "testdata"), pieces, strict=True))
    scipy.io.savemat(tmp_path / "polyphonic_music" / "Nottingham.mat", cells)
    ours = source_of("nottingham", "tfds:tcnjax_music/Nottingham:1.*.*")
    files = Music(corpus="Nottingham").load(0)
    assert (ours.head, ours.readout) == (Bernoulli(88), "next")
    for split in files.splits:
        jax.tree.map(np.testing.assert_array_equal, whole(ours, split), whole(files, split))


@pytest.mark.parametrize(("config", "unit"), [("word", "word"), ("char", "character")])
def test_ptb_is_one_stream_whose_every_token_is_scored_once(tmp_path, config, unit):
    write_ptb(tmp_path)
    source = source_of("text", f"tfds:tcnjax_ptb/{config}", {"data.length": 6, "data.context": 2})
    symbols = source.codec["words" if unit == "word" else "vocabulary"]
    assert (source.unit, source.head) == (unit, Categorical(len(symbols)))
    for split, lines in zip(source.splits, SENTENCES.values(), strict=True):
        text = "".join(f"{line}\n" for line in lines)
        stream = text.replace("\n", " <eos> ").split() if unit == "word" else list(text)
        batch = whole(source, split)
        assert [symbols[token] for token in batch.targets[batch.weights > 0]] == stream
        in_memory = Windows(np.array([symbols.index(symbol) for symbol in stream]), 6, 2)
        got, expected = (
            windows.take(np.array([1, 0]), slice(None), np.random.default_rng(0))
            for windows in (source.splits[split], in_memory)
        )
        jax.tree.map(np.testing.assert_array_equal, got, expected)


def test_ptb_characters_are_the_published_ones(real_data):
    lines = read_sentences(str(real_data / "ptb"))["test"]
    published = (real_data / "ptb" / "ptb.char.test.txt").read_text()
    assert "".join(lines) == published.replace(" ", "").replace("_", " ")


@pytest.mark.slow
def test_smnist_learns_real_digits_through_tfds(real_data, tmp_path):
    excerpts = {
        part: [array[:count] for array in read_mnist(part, str(real_data / "mnist"))]
        for part, count in (("train", 3000), ("t10k", 300))
    }
    write_mnist(tmp_path, **excerpts)
    words = "train smnist --data tfds:tcnjax_mnist --data.validation-size 100 --steps 100 --quiet"
    shallow = "--body.channels 16 16 16 16 16 --body.kernel-size 14 --schedule.every 1"
    assert main([*words.split(), *shallow.split(), "--out", str(tmp_path / "run")]) == 0
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    assert result["test"]["accuracy"] > 0.6


@pytest.mark.slow
def test_commands_train_on_own_features_and_score_another_set(tmp_path, capsys):
    prepare_signals(train=signals(6) * 2)
    prepare_signals("other", test=signals(5))
    run = str(tmp_path / "run")
    words = "train smnist --data tfds:mine --data.inputs signal --data.targets label --steps 2"
    small = "--data.validation-size 2 --body.channels 4 --batch-size 16 --quiet"
    assert main([*words.split(), *small.split(), "--out", run]) == 0
    assert tcnjax.load(run).config.data == labelled(validation_size=2)
    capsys.readouterr()
    assert main(["evaluate", run, "--data", "tfds:other"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert "accuracy" in scores["test"]
    assert "validation" not in scores


def test_validation_and_scaling_come_from_the_training_split_alone():
    train = signals(40, offset=1e4)
    prepare_signals(train=train, test=signals(5, offset=-1e6))
    source, again, other = (labelled().load(seed) for seed in (0, 0, 1))

    def records(source, split):
        return sorted(whole(source, split).mask.sum(axis=1) - 3)

    kept, held_out = records(source, "train"), records(source, "validation")
    assert sorted(kept + held_out) == list(range(40))
    assert len(held_out) == 4
    assert held_out == records(again, "validation") != records(other, "validation")
    values = np.concatenate([train[i][0] for i in kept], dtype=float)
    np.testing.assert_allclose(source.codec["mean"], values.mean(axis=0), rtol=1e-12)
    np.testing.assert_allclose(source.codec["scale"], values.std(axis=0), rtol=1e-9)
    assert (source.head, source.readout) == (Categorical(4), "last")


def test_ragged_batches_are_whole_and_alike_on_every_host_and_thread():
    train = signals(60)
    prepare_signals(train=train, dev=signals(2))
    source = labelled(standardize=False).load(0)
    batches = [source.batch(0, step, 4) for step in range(30)]
    assert 1 < len({batch.inputs.shape for batch in batches}) <= 5
    for batch in batches:
        for inputs, label, mask in zip(batch.inputs, batch.targets, batch.mask, strict=True):
            signal, expected = train[mask.sum() - 3]
            np.testing.assert_array_equal(inputs[mask], signal)
            assert label == expected
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        rows = list(
            pool.map(lambda i: source.batch(0, i // 4, 4, range(4)[i % 4 :][:1]), range(120))
        )
    for step, batch in enumerate(batches):
        joined = jax.tree.map(lambda *parts: np.concatenate(parts), *rows[4 * step : 4 * step + 4])
        jax.tree.map(np.testing.assert_array_equal, joined, batch)


def test_a_codec_is_reused_and_its_digest_tells_a_change():
    train = signals(12)
    prepare_signals(train=train)
    prepare_signals("copy", train=train)
    prepare_signals("changed", train=[*train[:-1], (train[-1][0] + 50, train[-1][1])])
    codec = json.loads(json.dumps(labelled().load(0).codec))
    assert labelled("copy").load(0, codec).codec == codec
    assert list(labelled("copy").load(0, codec).splits) == ["train", "validation"]
    changed = labelled("changed").load(0, codec)
    assert {key for key in codec if changed.codec[key] != codec[key]} == {"digest"}
    assert {name: len(split) for name, split in changed.splits.items()} == {"test": 12}
    del codec["digest"]
    tuned = labelled("changed").load(0, codec)
    assert (list(tuned.splits), tuned.codec) == (["train", "validation"], changed.codec)


def test_features_decide_the_task():
    pixels, png = np.arange(18, dtype=np.uint8).reshape(2, 3, 3), io.BytesIO()
    PIL.Image.fromarray(pixels).save(png, "png")
    steps = [{"level": 0.5, "tag": 1}, {"level": 1.5, "tag": -1}, {"level": 2.5, "tag": 2}]
    columns = {
        "image": (tfds.features.Image(shape=(None, None, 3)), png.getvalue()),
        "grid": (Tensor(shape=(None, None, 3), dtype=np.uint8, encoding="zlib"), pixels),
        "tokens": (TOKENS, [4, 0, 2]),
        "samples": (TOKENS, [-300, 0, 7]),
        "text": (tfds.features.Text(), "bée"),
        "steps": (
            tfds.features.Sequence({"level": np.float32, "tag": Label(num_classes=5)}),
            steps,
        ),
        "price": (np.float32, 2.5),
        "place": (Tensor(shape=(2,), dtype=np.float32), [1, 2]),
        "topics": (Tensor(shape=(2,), dtype=np.bool_), [True, False]),
    }
    features, row = zip(*columns.values(), strict=True)
    prepare(dict(zip(columns, features, strict=True)), ("tokens", "price"), train=[row] * 2)
    flat, levels, samples = pixels.reshape(6, 3), [[0.5], [1.5], [2.5]], [[-300], [0], [7]]
    cases = {
        (None, None): ([4, 0, 2], [2.5], 1, "last", SquaredError(1), 5),
        ("image", "place"): (flat, [1, 2], 1, "last", SquaredError(2), None),
        ("grid", "topics"): (flat, [1, 0], 1, "last", Bernoulli(2), None),
        ("text", "steps/tag"): ([0, 2, 1], [1, 0, 2], [1, 0, 1], "every", Categorical(5), 3),
        ("samples", "steps/level"): (samples, levels, [1, 1, 1], "every", SquaredError(1), None),
        (None, "tokens"): ([4, 0, 2], [4, 0, 2], [1, 1, 1], "next", Categorical(5), 5),
        ("text", "text"): ([1, 3, 2, 0], [1, 3, 2, 0], [1] * 4, "next", Categorical(4), 4),
        ("samples", "samples"): (samples, samples, [0, 1, 1], "next", SquaredError(1), None),
    }
    for names, (*arrays, readout, head, vocabulary) in cases.items():
        source = TFDS("tfds:mine", *names, standardize=False).load(0)
        assert (source.readout, source.head, source.vocabulary) == (readout, head, vocabulary)
        batch = source.batch(0, 0, 1)
        assert [a[0].tolist() for a in batch[:3]] == [np.asarray(a).tolist() for a in arrays]
        assert batch.mask is None


def test_texts_stop_at_their_end_and_keep_a_trained_vocabulary():
    prepare({"name": tfds.features.Text()}, train=[("ab",), ("ba\n",), ("b",)])
    codec = TFDS("tfds:mine").load(0).codec
    assert (codec["vocabulary"], codec["stop"]) == ("\nab", "\n")
    assert TFDS("tfds:mine").load(0, {"vocabulary": "\nabc"}).head == Categorical(4)
    with pytest.raises(ValueError, match="'b' is not among"):
        TFDS("tfds:mine").load(0, {"vocabulary": "\na"})
    with pytest.raises(ValueError, match="not the kind of input"):
        TFDS("tfds:mine").load(0, {"tokens": 3})


def test_a_test_split_without_labels_is_left_out():
    prepare_signals(train=signals(4), test=[(signal, -1) for signal, _ in signals(2)])
    assert list(labelled().load(0).splits) == ["train", "validation"]


def test_memory_holds_a_few_records_not_the_set():
    record = (np.ones((2**15, 2), np.float32),)
    prepare(
        {"x": Tensor(shape=(None, 2), dtype=np.float32, encoding="bytes")}, train=[record] * 160
    )
    TFDS("tfds:mine").load(0)  # Imports are not data.
    tracemalloc.start()
    TFDS("tfds:mine").load(0).batch(0, 0, 2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 160 * record[0].nbytes / 4


def test_mistakes_get_one_line_with_the_fix():
    prepare_signals(train=signals(4))
    prepare_signals("nan", train=[*signals(2), (np.full((1, 2), np.nan, "f"), 0)])
    prepare({"x": TOKENS}, name="empty", train=[([1],), ([],)])
    prepare({"x": TOKENS, "y": TOKENS}, ("x", "y"), "uneven", train=[([1], [1]), ([1], [1, 2])])
    info = prepare_signals("old", train=signals(2)) / "dataset_info.json"
    info.write_text(info.read_text().replace("array_record", "tfrecord"))
    described = prepare({"x": TOKENS}, name="sound", train=[([1],)]) / "features.json"
    described.write_text(
        described.read_text()
        .replace("tensor_feature.Tensor", "audio_feature.Audio")
        .replace('"tensor"', '"audio"')
    )
    next(prepare_signals("cut", train=signals(4)).glob("*array_record*")).write_bytes(b"cut")
    mistakes = {
        TFDS("mine"): "pass --data tfds:NAME",
        TFDS("tfds:"): "not a data set's name",
        TFDS("tfds:huggingface:imdb"): "not a data set's name",
        TFDS("tfds:absent"): "not prepared in .* file_format=.array_record",
        TFDS("tfds:mnist"): "not prepared in",
        TFDS("tfds:mine:2.0.0"): "not prepared in .* name one of 1.0.0",
        TFDS("tfds:tcnjax_music"): "needs a config: .*tfds:tcnjax_music/Nottingham",
        TFDS("tfds:tcnjax_mnist/big"): "has no config big",
        TFDS("tfds:old"): "TFRecord gives no random access",
        TFDS("tfds:sound"): "without tensorflow: prepare it with Tensor",
        TFDS("tfds:mine"): "set data.inputs and data.targets to some of .*signal",
        TFDS("tfds:mine", "sound"): "no feature 'sound'.*signal",
        TFDS("tfds:mine", "label"): "label is a scalar",
        TFDS("tfds:empty"): "x is empty in train record 1",
        TFDS("tfds:uneven"): "train record 1 has 1 steps of x but 2 of y",
        labelled("nan"): "signal is not finite in train record 2",
        labelled("cut"): "cannot read the train split of cut",
        labelled(permuted=True): "data.permuted needs one length",
        labelled(length=2): "data.length .* set it to none",
        labelled(validation_size=4): "validation_size must be from 1 to 3",
    }
    for config, message in mistakes.items():
        with pytest.raises((ValueError, FileNotFoundError), match=message) as caught:
            config.load(0)
        assert "\n" not in str(caught.value)


def test_the_extra_is_needed_only_on_use():
    script = (
        "import sys; sys.modules['tensorflow_datasets'] = None; import tcnjax.data; "
        "tcnjax.data.TFDS('tfds:mine').load(0)"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.stderr.splitlines()[-1] == (
        'ValueError: tfds:mine needs TensorFlow Datasets: pip install ".[tfds]"'
    )
