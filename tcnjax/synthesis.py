"""Sound from a run: as chunks of samples, or as files with a picture."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from tcnjax.arrays import row_keys
from tcnjax.data.audio.format import Format
from tcnjax.data.audio.reading import excerpt, read
from tcnjax.decode import generate_chunks
from tcnjax.layers.limits import require_up_to
from tcnjax.new_files import new_file, require_unused
from tcnjax.progress import progress_bar
from tcnjax.reports.sound import draw_sounds
from tcnjax.training import Run

DEFAULT_SECONDS = 2.0

_FILES_AT_ONCE = 32
_MOST_FILES = 100_000
_MOST_SAMPLES = 2**31 - 2**10  # A WAV file holds 4 GiB.
_UNBOUNDED_CONTEXT = 2**14
_NOTHING = np.zeros(0, np.int16)


def synthesize(
    run: Run,
    out: str | os.PathLike,
    *,
    seconds: float | None = None,
    speaker: str | None = None,
    prompt: str | os.PathLike | None = None,
    clip: str | os.PathLike | None = None,
    count: int = 1,
    seed: int = 0,
    progress: bool = True,
    **sampling: Any,
) -> list[Path]:
    """Writes new sound files and a PNG beside them, and returns the sound files.

    Args:
        out: A .wav or .flac file. Several are numbered: x-1.wav, x-2.wav, ...
        seconds: How much to generate. By default all of `clip`, or else two seconds.
        speaker: By default, the files go through the run's speakers in turn.
        prompt: A sound file to continue. The output begins with it.
        clip: The sound file that a vocoder resynthesizes from its mel frames.
        sampling: `temperature`, `top_k` and `top_p`, as `generate` takes them.
    """
    form, out = Format.of(run.codec), Path(out).expanduser()
    require_up_to(_MOST_FILES, count=count)
    if out.suffix.lower() not in (".wav", ".flac"):
        raise ValueError(f"cannot write sound to {out}: give a name that ends in .wav or .flac")
    files = [out.with_stem(f"{out.stem}-{n + 1}") for n in range(count)] if count > 1 else [out]
    for file in (*files, out.with_suffix(".png")):
        require_unused(file)
    choices = form.speakers if speaker is None else [speaker]
    names = [choices[row % len(choices)] if choices else None for row in range(count)]
    start = _NOTHING if prompt is None else read(prompt, form.sample_rate)
    target = None if clip is None else read(clip, form.sample_rate)
    steps = _steps(seconds, form.sample_rate, target, _MOST_SAMPLES - len(start))

    def chunks(first: int) -> Iterator[np.ndarray]:
        rows = np.arange(first, min(first + _FILES_AT_ONCE, count))
        keys = row_keys(jax.random.key(seed), rows)
        who = [names[row] for row in rows]
        return sound_chunks(run, keys, steps, who, prompt=start, clip=target, **sampling)

    opening = chunks(0)  # Refuses bad arguments before there is a bar or a file.
    with progress_bar(progress, total=count * steps, unit="sample", unit_scale=True) as bar:
        for first in range(0, count, _FILES_AT_ONCE):
            group = files[first : first + _FILES_AT_ONCE]
            _write(group, form.sample_rate, start, chunks(first) if first else opening, bar)
    titles = (f"{f.name}: {name}" if name else f.name for f, name in zip(files, names, strict=True))
    with new_file(out.with_suffix(".png")) as picture:
        picture.write_bytes(draw_sounds(dict(zip(titles, files, strict=True))))
    return files


def sound_chunks(
    run: Run,
    key: jax.Array,
    steps: int,
    speakers: Sequence[str | None] = (None,),
    *,
    prompt: np.ndarray = _NOTHING,
    clip: np.ndarray | None = None,
    **sampling: Any,
) -> Iterator[np.ndarray]:
    """`steps` new 16-bit samples, in chunks of `(rows, time)`, with a row for each of `speakers`.

    None stands for the first speaker, if there are any. `prompt` and `clip` are samples at the
    run's rate, as `data.audio.read` gives them.
    """
    form = Format.of(run.codec)
    for name, samples in (("prompt", prompt), ("clip", clip)):
        if samples is not None and (samples.dtype != np.int16 or samples.ndim != 1):
            raise ValueError(
                f"{name} must be 16-bit mono samples, as tcnjax.data.audio.read gives them, not "
                f"{samples.dtype} of shape {samples.shape}"
            )
    if form.mels and clip is None:
        raise ValueError("a vocoder resynthesizes a clip: give it one with --clip FILE")
    if clip is not None and not form.mels:
        raise ValueError(
            "the run has no mel frames to follow a clip by: continue it with --prompt, or train "
            "the vocoder preset"
        )
    ids = [0 if name is None else form.speaker_id(name) for name in speakers]
    model: Any = run.model
    # Silence comes first, as in training. What lies beyond the receptive field changes nothing.
    reach = model.body.receptive_field or _UNBOUNDED_CONTEXT
    known = form.whole_frames(min(form.context + len(prompt), reach))
    start, frames = len(prompt) - known, None
    if clip is not None:
        frames = form.log_mel(np.concatenate([prompt, clip]), start)
        frames = frames[: form.whole_frames(known + steps) // form.hop]
    chunks = generate_chunks(
        model,
        run.variables,
        key,
        form.encode(excerpt(prompt, start, known))[None],
        steps,
        count=len(ids),
        conditioning=form.conditioning(np.array(ids), frames),
        **sampling,
    )
    return (form.decode(np.asarray(chunk)) for chunk in chunks)


def _steps(seconds: float | None, rate: int, clip: np.ndarray | None, most: int) -> int:
    if clip is not None:
        most = min(most, len(clip))
    if seconds is None:
        return round(DEFAULT_SECONDS * rate) if clip is None else most
    if not 0.5 < seconds * rate < most + 0.5:
        whose = "a WAV file holds" if clip is None else "the clip lasts"
        raise ValueError(
            f"seconds must be from one sample to the {most / rate:g} that {whose}, not {seconds:g}"
        )
    return round(seconds * rate)


def _write(
    paths: Sequence[Path], rate: int, start: np.ndarray, chunks: Iterator[np.ndarray], bar: tqdm
) -> None:
    import soundfile

    try:
        with contextlib.ExitStack() as stack:
            partials = [stack.enter_context(new_file(path)) for path in paths]
            files = [
                stack.enter_context(soundfile.SoundFile(partial, "w", rate, 1, "PCM_16"))
                for partial in partials
            ]
            for file in files:
                file.write(start)
            for chunk in chunks:
                for file, row in zip(files, chunk, strict=True):
                    file.write(row)
                bar.update(chunk.size)
    except soundfile.SoundFileError as error:
        raise OSError(f"could not write {paths[0]} ({error}): make room there") from error
