import json

import jax
import numpy as np
import pytest
import soundfile

import tcnjax
from tcnjax import hardware, synthesis
from tcnjax.cli import main
from tcnjax.data.audio import Format, read
from tcnjax.new_files import new_file
from tests.data.test_audio import RATE, tone, write
from tests.support import snapshot

pytestmark = pytest.mark.slow

TONES = {"low": (250, 0.5), "high": (800, 0.2)}
SMALL = (
    "--body.layers 4 --body.stacks 1 --body.residual-channels 16 --body.skip-channels 32 "
    "--data.length 96 --data.context 32 --batch-size 8 --optimizer.learning-rate 0.01 --quiet"
)


def call(words):
    assert main(words.split()) == 0


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    for name, (pitch, level) in TONES.items():
        write(folder / "tones" / name / "a.wav", tone(pitch, 1000, level=level))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("platformdirs.user_cache_path", lambda _: folder / "cache")
        yield folder


@pytest.fixture(scope="module")
def run(home):
    call(f"train audio --data {home}/tones --out {home}/run {SMALL} --steps 500")
    return home / "run"


@pytest.fixture(scope="module")
def vocoder(home):
    flags = "--data.bits 16 --data.mels 8 --data.hop 16 --steps 8"
    call(f"train vocoder --data {home}/tones --out {home}/vocoder {SMALL} {flags}")
    return home / "vocoder"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_tone(files, name):
    """By the median of their second halves, as a single draw can linger in the opening silence."""
    sounds = np.stack([read(file, RATE)[1000:] / 32768 for file in files])
    pitch, level = TONES[name]
    pitches = np.abs(np.fft.rfft(sounds, RATE)).argmax(axis=1)
    assert np.median(pitches) == pytest.approx(pitch, rel=0.05)
    assert np.median(sounds.std(axis=1)) == pytest.approx(level / np.sqrt(2), rel=0.2)


def test_tones_come_back_at_their_pitch_and_level(run, tmp_path, capsys):
    call(f"generate {run} --out x.wav --seconds 0.25 --count 6")
    assert "100%" in capsys.readouterr().err
    files = [f"x-{number}.wav" for number in range(1, 7)]
    assert sorted(path.name for path in tmp_path.iterdir()) == [*files, "x.png"]
    assert (tmp_path / "x.png").read_bytes().startswith(b"\x89PNG")
    assert soundfile.info("x-1.wav").duration == 0.25
    assert_tone(files[::2], "high")
    assert_tone(files[1::2], "low")
    assert json.loads((run / "result.json").read_text())["test"]["bits"] < 2


def test_a_prompt_is_kept_and_continued_in_phase(run):
    write(run.parent / "prompt.wav", tone(250, 333))
    call(f"generate {run} --out x.flac --prompt {run.parent}/prompt.wav --speaker low --length 300")
    sound = soundfile.read("x.flac")[0]
    np.testing.assert_allclose(sound[:333], tone(250, 333), atol=1e-4)
    np.testing.assert_allclose(sound[333:400], tone(250, 400)[333:], atol=0.1)
    assert len(sound) == 633


def test_sound_starts_from_silence(run):
    trained, key = tcnjax.load(run), jax.random.key(0)
    (made,) = synthesis.sound_chunks(trained, key, 256, ["low"])
    silence, low = np.full((1, 32), 128), (np.array([1]),)
    tokens = tcnjax.generate(trained.model, trained.variables, key, silence, 256, conditioning=low)
    np.testing.assert_array_equal(Format(RATE).encode(made), tokens)
    assert abs(made[0, 0]) < 0.1 * 32768


def test_samples_on_another_scale_are_not_read_as_silence(run):
    with pytest.raises(ValueError, match="prompt must be 16-bit mono samples"):
        synthesis.sound_chunks(tcnjax.load(run), jax.random.key(0), 8, prompt=tone(250))


def test_files_are_the_same_however_they_are_grouped(run, monkeypatch):
    trained, options = tcnjax.load(run), {"seconds": 0.04, "temperature": 3.0, "count": 2}
    monkeypatch.setattr(synthesis, "draw_sounds", lambda _: b"")
    monkeypatch.setattr(hardware, "cores", lambda: 2)  # A row each, so that both round alike.
    together = synthesis.synthesize(trained, "a.wav", speaker="low", **options)
    monkeypatch.setattr(synthesis, "_FILES_AT_ONCE", 1)
    apart = synthesis.synthesize(trained, "b.wav", speaker="low", **options)
    assert [f.read_bytes() for f in together] == [f.read_bytes() for f in apart]
    assert apart[0].read_bytes() != apart[1].read_bytes()


def test_a_vocoder_is_given_the_frames_that_it_was_trained_on(vocoder, home, monkeypatch):
    clip, seen = home / "tones/high/a.wav", []

    def spy(model, variables, key, prompt, steps, **options):
        seen.append((prompt, options["conditioning"][0]))
        return tcnjax.generate_chunks(model, variables, key, prompt, steps, **options)

    monkeypatch.setattr(synthesis, "generate_chunks", spy)
    call(f"generate {vocoder} --out x.wav --clip {clip}")
    assert len(read("x.wav", RATE)) == 1000
    batch = next(tcnjax.load(vocoder).source.evaluation_batches("train", 1))
    ((prompt, frames),) = seen
    unread = 32 - prompt.shape[1]
    np.testing.assert_array_equal(prompt, batch.inputs[:, unread:32])
    expected = batch.conditioning[0][:, unread // 16 :]
    np.testing.assert_allclose(frames[:, : expected.shape[1]], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("{run}", "give --out FILE.wav"),
        ("{run} --out x.npz", "ends in .wav or .flac"),
        ("{run} --out x.wav --speaker nobody", "unknown speaker 'nobody': use one of high, low"),
        ("{run} --out x.wav --seconds 0", "seconds must be"),
        ("{run} --out x.wav --seconds nan", "seconds must be"),
        ("{run} --out x.wav --seconds 1e9", "a WAV file holds"),
        ("{run} --out x.wav --length 99999999999", "--length from 1 to 1,073,741,824"),
        ("{run} --out x.wav --seed 99999999999999999999", "--seed from 0"),
        ("{run} --out x.wav --temperature -1", "temperature must be"),
        ("{run} --out x.wav --prompt hello", "hello is missing"),
        ("{run} --out x.wav --prompt taken.png", "damaged or in another format"),
        ("{run} --out x.wav --clip old-2.wav", "train the vocoder preset"),
        ("{run} --out old.wav --count 2", "old-2.wav exists"),
        ("{run} --out taken.wav", "taken.png exists"),
        ("{vocoder} --out x.wav", "--clip FILE"),
        ("{vocoder} --out x.wav --clip old-2.wav --seconds 1", "0.25 that the clip lasts"),
        ("{vocoder} --out x.wav --clip old-2.wav --speaker low", "knows no speakers"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(run, vocoder, words, message, tmp_path, capsys):
    write(tmp_path / "old-2.wav", tone(300))
    (tmp_path / "taken.png").touch()
    before = snapshot(tmp_path)
    capsys.readouterr()
    assert main(["generate", *words.format(run=run, vocoder=vocoder).split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert snapshot(tmp_path) == before


def test_an_interruption_leaves_no_file(run, tmp_path, monkeypatch):
    def cut_short(*_, **__):
        yield np.zeros((1, 256), np.int16)
        assert not (tmp_path / "x.wav").exists()
        raise KeyboardInterrupt

    monkeypatch.setattr(synthesis, "sound_chunks", cut_short)
    assert main(["generate", str(run), "--out", "x.wav"]) == 130
    assert not list(tmp_path.iterdir())


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(FileExistsError), new_file(tmp_path / "x.wav"):
        (tmp_path / "x.wav").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]
