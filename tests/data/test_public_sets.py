import functools
import gzip
import hashlib
import http.server
import threading

import numpy as np
import pytest
import scipy.io

from tcnjax.data import MNIST, Music
from tcnjax.data.files import PublicSet


def write_mnist(folder, packed=True):
    """Image i has the value i + j at pixel j, and the label i % 10."""
    for part, count in (("train", 30), ("t10k", 10)):
        images = np.add.outer(np.arange(count), np.arange(16)).reshape(count, 4, 4)
        for name, array in (("images-idx3", images), ("labels-idx1", np.arange(count) % 10)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            raw = header + array.astype(np.uint8).tobytes()
            file = folder / f"{part}-{name}-ubyte{'.gz' * packed}"
            file.write_bytes(gzip.compress(raw) if packed else raw)
    return str(folder)


def pixels(source, split):
    return np.rint((source.splits[split].everything.inputs[..., 0] * 0.3081 + 0.1307) * 255)


@pytest.mark.parametrize("packed", [True, False])
def test_mnist_holds_out_training_images(tmp_path, packed):
    source = MNIST(write_mnist(tmp_path, packed), validation_size=7).load(0)
    train, validation = (pixels(source, split)[:, 0] for split in ("train", "validation"))
    assert len(validation) == 7
    assert sorted([*train, *validation]) == list(range(30))
    np.testing.assert_array_equal(source.splits["train"].everything.targets, train % 10)
    np.testing.assert_array_equal(pixels(source, "test")[3], 3 + np.arange(16))


def test_permuted_mnist_uses_one_order_for_all_splits(tmp_path):
    source = MNIST(write_mnist(tmp_path), permuted=True, validation_size=7).load(0)
    orders = {tuple(row.argsort()) for split in source.splits for row in pixels(source, split)}
    assert len(orders) == 1
    assert orders != {tuple(range(16))}


def test_damaged_mnist_names_the_file(tmp_path):
    file = tmp_path / "t10k-images-idx3-ubyte.gz"
    write_mnist(tmp_path)
    for damaged in (b"", b"<html>", file.read_bytes()[:-9]):
        file.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"t10k-images.* is not a whole IDX file"):
            MNIST(str(tmp_path)).load(0)
    file.unlink()
    with pytest.raises(FileNotFoundError, match="has no t10k-images"):
        MNIST(str(tmp_path)).load(0)


def test_music_scores_every_frame_but_the_first(tmp_path):
    pieces = np.empty((1, 2), object)
    pieces[0] = [np.eye(5, 88, dtype=np.uint8), np.eye(3, 88, dtype=np.uint8)]
    file = tmp_path / "JSB_Chorales.mat"
    scipy.io.savemat(file, dict.fromkeys(("traindata", "validdata", "testdata"), pieces))
    (batch,) = Music(str(tmp_path)).load(0).evaluation_batches("test", 2)
    assert batch.weights.tolist() == [[0, 1, 1, 1, 1], [0, 1, 1, 0, 0]]
    np.testing.assert_array_equal(batch.targets[0], np.eye(5, 88))
    file.write_bytes(b"")
    with pytest.raises(ValueError, match="is not a MATLAB file"):
        Music(str(file)).load(0)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The address of a loopback server that has one file."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.delenv("TCNJAX_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "a.txt").write_text("published")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_public_set_is_downloaded_once_and_checked(served, tmp_path, monkeypatch):
    with pytest.raises(OSError, match="does not match its checksum"):
        PublicSet("set", served, {"a.txt": "0" * 64}).find("a.txt", None)
    with pytest.raises(OSError, match=r"could not download .*b\.txt .* --data"):
        PublicSet("set", served, {"b.txt": "0" * 64}).find("b.txt", None)
    files = PublicSet("set", served, {"a.txt": hashlib.sha256(b"published").hexdigest()})
    assert files.find("a.txt", None).read_text() == "published"
    (tmp_path / "a.txt").unlink()
    assert files.find("a.txt", None).read_text() == "published"

    (tmp_path / "mirror" / "set").mkdir(parents=True)
    (tmp_path / "mirror" / "set" / "a.txt").write_text("mirrored")
    monkeypatch.setenv("TCNJAX_DATA", str(tmp_path / "mirror"))
    assert files.find("a.txt", None).read_text() == "mirrored"


def test_real_sets_have_their_published_sizes(real_data):
    mnist = MNIST(str(real_data / "mnist")).load(0)
    assert [len(split) for split in mnist.splits.values()] == [55_000, 5_000, 10_000]
    assert mnist.splits["test"].everything.targets[:5].tolist() == [7, 2, 1, 0, 4]
    assert mnist.splits["train"].everything.inputs.std() == pytest.approx(1, abs=0.01)
    for corpus, sizes in (("JSB_Chorales", [229, 76, 77]), ("Nottingham", [694, 173, 170])):
        music = Music(str(real_data / "polyphonic_music"), corpus).load(0)
        assert [len(split) for split in music.splits.values()] == sizes
