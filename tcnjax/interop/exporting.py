"""Writes a run or a model in the format that a file's suffix names."""

import importlib.util
import os
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import safetensors.numpy

from tcnjax.arrays import AnyArray, PyTree, by_path
from tcnjax.interop import functions
from tcnjax.interop.subject import Subject
from tcnjax.new_files import new_file, require_unused
from tcnjax.training import Run

_SUFFIXES = (".safetensors", ".stablehlo", ".onnx")
_PLATFORMS = ("cpu", "cuda", "tpu")


def export(
    model: Run | nn.Module,
    path: str | os.PathLike,
    variables: PyTree = None,
    inputs: AnyArray | None = None,
    *,
    conditioning: PyTree = None,
    chunk: int | None = None,
) -> None:
    """Writes a new file that needs no tcnjax: `.safetensors`, `.stablehlo` or `.onnx`.

    The first holds the weights. The others hold a function of any batch size, with the weights
    and a run's scaler built in.

    Args:
        model: A run, or a module with its `variables`.
        inputs: An example, with its `conditioning`, of which only types and channels matter.
            A module's function needs one; a run knows its own.
        chunk: Write the streaming step for so many steps at a time, instead of the call on
            whole sequences of any length.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise ValueError(f"{path} names no format: end it with one of {', '.join(_SUFFIXES)}")
    if suffix == ".safetensors" and chunk is not None:
        raise ValueError("weights have no chunk: leave it out, or write .stablehlo or .onnx")
    if suffix == ".onnx" and importlib.util.find_spec("onnx") is None:
        raise ValueError('writing ONNX needs an extra: pip install "tcnjax[onnx]"')
    require_unused(path)
    subject = Subject.of(model, variables)
    if suffix == ".safetensors":
        contents = _safetensors(subject)
    else:
        example = subject.example() if inputs is None else (inputs, conditioning)
        if chunk is None:
            function = functions.whole(subject, *example)
        else:
            function = functions.step(subject, *example, chunk)
        contents = _onnx(function, subject) if suffix == ".onnx" else _stablehlo(function)
    with new_file(path) as file:
        file.write_bytes(contents)


def _safetensors(subject: Subject) -> bytes:
    # The library writes an array's memory as it lies, whatever its strides.
    arrays = {name: np.array(leaf, order="C") for name, leaf in by_path(subject.variables).items()}
    return safetensors.numpy.save(arrays, subject.metadata())


def _stablehlo(function: functions.Function) -> bytes:
    exporter = jax.export.export(function.call, platforms=_PLATFORMS)
    return bytes(exporter(**function.arguments).serialize())


def _onnx(function: functions.Function, subject: Subject) -> bytes:
    from tcnjax.interop import onnx_model  # Needs the extra.

    return onnx_model.serialize(function, subject.metadata())
