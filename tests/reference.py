"""The formulas in float64 NumPy, a step and a tap at a time. Nothing here comes from tcnjax."""

import math

import numpy as np
from scipy import special


def conv(x, kernel, dilation, ahead=0):
    y = np.zeros((*x.shape[:2], kernel.shape[2]))
    for t in range(x.shape[1]):
        for i, tap in enumerate(np.asarray(kernel, np.float64)[::-1]):
            if 0 <= t + ahead - i * dilation < x.shape[1]:
                y[:, t] += x[:, t + ahead - i * dilation] @ tap
    return y


def layer(p, x):
    return x @ np.asarray(p["kernel"], np.float64) + np.asarray(p.get("bias", 0.0))


def dilated(model, p, name, x, dilation):
    kernel = np.asarray(p[name]["kernel"], np.float64)
    if model.separable:  # The same as a full kernel whose every tap is a scaling and one mix.
        kernel = np.asarray(p[f"{name}_depthwise"]["kernel"]).swapaxes(1, 2) * kernel
    ahead = 0 if model.causal else math.ceil((len(kernel) - 1) * dilation / 2)
    h = conv(x, kernel, dilation, ahead) + np.asarray(p[name]["bias"])
    if model.norm is None:
        return h
    h = (h - h.mean(2, keepdims=True)) / np.sqrt(h.var(2, keepdims=True) + model.norm_epsilon)
    return h * np.asarray(p[f"{name}_norm"]["scale"]) + np.asarray(p[f"{name}_norm"]["bias"])


def activation(model):
    return {
        "relu": lambda x: np.maximum(x, 0),
        "tanh": np.tanh,
        "gelu": lambda x: x * special.ndtr(x),
    }[model.activation]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def conditioned(p, h, conditioning):
    if conditioning is None:
        return h
    projected = layer(p["conditioning"], np.asarray(conditioning))
    return h + (projected[:, None] if projected.ndim == 2 else projected)


def shortcut(p, x):
    return layer(p["shortcut"], x) if "shortcut" in p else x


def dilations(model, levels):
    return list(model.dilations or [model.dilation_base**i for i in range(levels)]) * model.stacks


def tcn(model, params, x, conditioning=None):
    def activate(h):
        values, gates = np.array_split(h, 2, axis=2)
        return values * sigmoid(gates) if model.gated else activation(model)(h)

    x, branches = np.asarray(x, np.float64), []
    for index, dilation in enumerate(dilations(model, len(model.channels))):
        p = params[f"dilated_{index}"]
        h = activate(conditioned(p, dilated(model, p, "conv_1", x, dilation), conditioning))
        h = activate(dilated(model, p, "conv_2", h, dilation))
        x = activation(model)(h + shortcut(p, x) if model.residual else h)
        branches.append(h)
    if model.skip and len(branches) > 1:
        x = x + skip_sum(params["skip"], branches[:-1])
    return activation(model)(x) if model.skip else x


def wavenet(model, params, x, conditioning=None):
    x, skips = layer(params["input"], np.asarray(x, np.float64)), []
    for index, dilation in enumerate(dilations(model, model.layers)):
        p = params[f"dilated_{index}"]
        h = conditioned(p, dilated(model, p, "conv", x, dilation), conditioning)
        signal, gate = np.array_split(h, 2, axis=2)
        z = np.tanh(signal) * sigmoid(gate) if model.gated else activation(model)(h)
        skips.append(z)
        if "residual" in p:
            x = layer(p["residual"], z) + (shortcut(p, x) if model.residual else 0)
    total = skip_sum(params["skip"], skips if model.skip else [x])
    return activation(model)(layer(params["output"], activation(model)(total)))


def skip_sum(p, features):
    kernels = np.split(np.asarray(p["kernel"]), np.cumsum([f.shape[2] for f in features])[:-1])
    return sum(f @ k for f, k in zip(features, kernels, strict=True)) + np.asarray(p["bias"])


def body(model, params, x, conditioning=None):
    return (tcn if hasattr(model, "channels") else wavenet)(model, params, x, conditioning)


def autoregressive(model, params, values, conditioning=None):
    """The head's raw outputs."""
    values = np.asarray(values)
    x = np.asarray(params["embedding"]["embedding"])[values] if values.ndim == 2 else values
    shifted = np.concatenate([np.zeros_like(x[:, :1]), x[:, :-1]], axis=1)
    features = body(model.body, params["body"], shifted, conditioning)
    return layer(params["head"]["projection"], features)
