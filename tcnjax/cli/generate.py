"""Sample from a run: text to standard output, sound to a WAV file, anything else to an .npz."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tcnjax.cli.options import add_run_arguments
from tcnjax.new_files import new_file, require_unused

if TYPE_CHECKING:
    from tcnjax.training import Run

DEFAULT_LENGTH = 500

_MOST_SAMPLES = 100_000
_ROWS_AT_ONCE = 256
_FOR_SOUND = ("seconds", "speaker", "clip")


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("--prompt", default="", metavar="P", help="text or sound file to continue")
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument(
        "--length", type=int, metavar="N", help=f"steps to add, at most (default: {DEFAULT_LENGTH})"
    )
    extent.add_argument(
        "--seconds", type=float, metavar="S", help="sound to add (default: 2, or all of --clip)"
    )
    parser.add_argument("--count", type=int, default=1, metavar="N", help="how many samples")
    parser.add_argument("--temperature", type=float, default=1.0, metavar="T", help="0 is greedy")
    parser.add_argument("--top-k", type=int, metavar="K", help="draw among the K likeliest")
    parser.add_argument("--top-p", type=float, metavar="P", help="draw within this probability")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument("--out", type=Path, metavar="FILE", help="a new file to write to")
    sound = parser.add_argument_group("sound")
    sound.add_argument("--speaker", metavar="NAME", help="whose voice (default: each in turn)")
    sound.add_argument("--clip", metavar="FILE", help="the sound for a vocoder to resynthesize")
    sound.add_argument("--quiet", action="store_true", help="show no progress bar")


def run(args: argparse.Namespace) -> None:
    import jax

    import tcnjax
    from tcnjax.decode import MOST_VALUES

    if not 1 <= args.count <= _MOST_SAMPLES:
        raise ValueError(f"give a --count from 1 to {_MOST_SAMPLES:,}, not {args.count:,}")
    if args.length is not None and not 1 <= args.length <= (longest := MOST_VALUES // args.count):
        raise ValueError(f"give a --length from 1 to {longest:,}, not {args.length:,}")
    if not 0 <= args.seed < 2**32:
        raise ValueError(f"give a --seed from 0 to 2**32 - 1, not {args.seed}")
    trained = tcnjax.load(args.run, args.step)
    if not isinstance(trained.model, tcnjax.Autoregressive):
        raise ValueError(
            f"{args.run} does not predict its next input, so it cannot generate: "
            "use a run of a preset such as names, text, audio or jsb"
        )
    options = {name: getattr(args, name) for name in ("count", "temperature", "top_k", "top_p")}
    if "sample_rate" in trained.codec:
        _write_sound(trained, args, options)
        return
    if given := [name for name in _FOR_SOUND if getattr(args, name) is not None]:
        raise ValueError(f"{args.run} was not trained on sound: drop --{given[0]}")
    options |= {"key": jax.random.key(args.seed), "steps": args.length or DEFAULT_LENGTH}
    has_words = len(trained.codec.get("words", ())) >= trained.model.head.size
    is_text = has_words or "vocabulary" in trained.codec
    (_write_text if is_text else _write_arrays)(trained, args, options)


def _write_sound(trained: "Run", args: argparse.Namespace, options: dict[str, Any]) -> None:
    from tcnjax.synthesis import synthesize

    if args.out is None:
        raise ValueError(f"{args.run} generates sound: give --out FILE.wav")
    options |= {name: getattr(args, name) for name in (*_FOR_SOUND, "seed")}
    if args.length is not None:
        options["seconds"] = args.length / trained.codec["sample_rate"]
    files = synthesize(
        trained, args.out, prompt=args.prompt or None, progress=not args.quiet, **options
    )
    written = files[0] if len(files) == 1 else f"{files[0]} to {files[-1].name}"
    print(f"wrote {written}, with a picture in {args.out.with_suffix('.png')}")


def _write_arrays(trained: "Run", args: argparse.Namespace, options: dict[str, Any]) -> None:
    import numpy as np

    import tcnjax

    if args.prompt or args.out is None or args.out.suffix.lower() != ".npz":
        raise ValueError(f"{args.run} generates arrays: give --out FILE.npz and no --prompt")
    model: Any = trained.model
    require_unused(args.out)
    samples = tcnjax.generate(model, trained.variables, **options)
    with new_file(args.out) as partial, partial.open("wb") as file:
        np.savez_compressed(file, samples=samples)


def _write_text(trained: "Run", args: argparse.Namespace, options: dict[str, Any]) -> None:
    pieces = _text(trained, args.prompt, **options)
    if args.out is None:
        for piece in pieces:
            print(piece, end="", flush=True)
        return
    with new_file(args.out) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(pieces)


def _text(trained: "Run", prompt: str, key: Any, count: int, **options: Any) -> Iterator[str]:
    """The samples in pieces, a group of rows at a time."""
    import numpy as np

    import tcnjax
    from tcnjax.arrays import row_keys

    codec, data = trained.codec, tcnjax.data
    vocabulary = (
        data.Words(codec["words"]) if "words" in codec else data.Vocabulary(codec["vocabulary"])
    )
    tokens = vocabulary.encode(prompt)[None]
    prompt = vocabulary.decode(tokens[0])  # As the model reads it, so that any <unk> shows.
    model: Any = trained.model
    for first in range(0, count, _ROWS_AT_ONCE):
        keys = row_keys(key, np.arange(first, min(first + _ROWS_AT_ONCE, count)))
        made = tcnjax.generate_chunks(model, trained.variables, keys, tokens, **options)
        chunks = map(np.asarray, made)
        if stop := codec.get("stop"):
            yield from _items(vocabulary, prompt, chunks, len(keys), stop)
        else:
            yield "\n" * (first > 0)
            yield from _passages(vocabulary, prompt, chunks)


def _items(
    vocabulary: Any, prompt: str, chunks: Iterator[Any], rows: int, stop: str
) -> Iterator[str]:
    """A line for each row, which ends where it first has `stop`."""
    texts = [prompt] * rows
    for chunk in chunks:
        texts = [vocabulary.extend(text, row) for text, row in zip(texts, chunk, strict=True)]
        if all(stop in text[len(prompt) :] for text in texts):
            break
    return (prompt + text[len(prompt) :].partition(stop)[0] + "\n" for text in texts)


def _passages(vocabulary: Any, prompt: str, chunks: Iterator[Any]) -> Iterator[str]:
    """The first row as it is made, and then the others."""
    import numpy as np

    unshown, last, others = prompt, prompt[-1:], []
    for chunk in chunks:
        text = vocabulary.extend(last, chunk[0])  # The last character decides on a space.
        yield unshown + text[len(last) :]
        unshown, last = "", text[-1:]
        others.append(chunk[1:].copy())
    for row in np.concatenate(others, axis=1):
        yield "\n\n" + vocabulary.extend(prompt, row)
    yield "\n"
