"""The `kind` under which a config names each part, ours and users' alike."""

import difflib
from collections.abc import Callable, Iterable

from tcnjax import data, heads, layers, models
from tcnjax.training import optimizers

KINDS: dict[type, dict[str, type]] = {
    layers.Block: {
        "tcn": layers.TCNBlock,
        "gated": layers.GatedBlock,
        "pytorch_tcn": layers.PyTorchTCNBlock,
        "keras_tcn": layers.KerasTCNBlock,
    },
    models.Body: {
        "tcn": models.TCN,
        "wavenet": models.WaveNet,
        "lstm": models.LSTM,
        "gru": models.GRU,
        "rnn": models.RNN,
        "transformer": models.Transformer,
    },
    models.Encoder: {"embedding": models.Embedding, "waveform": models.Waveform},
    heads.Head: heads.KINDS,
    data.DataConfig: data.KINDS,
    optimizers.Optimizer: {
        "adam": optimizers.Adam,
        "rmsprop": optimizers.RMSprop,
        "sgd": optimizers.SGD,
    },
}


def register[Part: type](kind: str) -> Callable[[Part], Part]:
    """A class decorator that lets configs name your own part as `kind`.

    The class derives from `layers.Block`, `models.Body`, `models.Encoder`, `heads.Head`,
    `data.DataConfig` or `training.Optimizer`. Its fields become config keys and flags.
    """

    def add(part: Part) -> Part:
        role = next((role for role in KINDS if issubclass(part, role)), None)
        if role is None:
            roles = ", ".join(role.__name__ for role in KINDS)
            raise ValueError(f"cannot register {part.__name__}: derive it from one of {roles}")
        taken = KINDS[role].get(kind.lower(), part)
        # A notebook may define the same class again.
        if (taken.__module__, taken.__qualname__) != (part.__module__, part.__qualname__):
            raise ValueError(f"the kind {kind!r} is taken by {taken.__name__}: choose another")
        KINDS[role][kind.lower()] = part
        return part

    return add


def lookup(role: type, kind: object, key: str) -> type:
    if str(kind).lower() not in KINDS[role]:
        raise ValueError(
            f"unknown {key} {kind!r}: {suggest(str(kind), KINDS[role])}; "
            "for a part of your own, import its module first, with --import MODULE"
        )
    return KINDS[role][str(kind).lower()]


def kind_of(part: type) -> str | None:
    known = (kind for kinds in KINDS.values() for kind, found in kinds.items() if found is part)
    return next(known, None)


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """The likeliest intention, or else all the choices."""
    choices = list(choices)
    close = [choice for choice in choices if choice.endswith(f".{wrong}")]
    close = close or difflib.get_close_matches(wrong, choices, n=1, cutoff=0.7)
    return f"did you mean {close[0]}?" if close else f"use one of {', '.join(choices)}"
