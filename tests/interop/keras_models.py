"""Saves random keras-tcn models and their outputs in a folder. It runs in Keras's environment."""

import sys
from pathlib import Path

import keras
import numpy as np
from tcn import TCN

GRID = [
    {},
    {"use_skip_connections": False, "nb_filters": [4, 6], "activation": "tanh"},
    {"use_batch_norm": True, "nb_stacks": 6, "dilations": [1, 3], "activation": "tanh"},
    {"use_layer_norm": True, "activation": "gelu", "kernel_size": 2, "padding": "same"},
    {"dilations": [2], "activation": "leaky_relu", "padding": "same"},
    {"use_batch_norm": True, "use_skip_connections": False, "activation": "selu", "kernel_size": 4},
]

folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
x = rng.normal(size=(2, 40, 3)).astype("f")
for index, options in enumerate(GRID):
    layer = TCN(
        **{"nb_filters": 5, "dilations": [1, 2], "return_sequences": True} | options, name="body"
    )
    model = keras.Sequential([keras.Input((None, 3)), layer])
    for weight in model.weights:
        drawn = rng.normal(0, 0.3, weight.shape)
        weight.assign(1 + drawn**2 if weight.name in ("gamma", "moving_variance") else drawn)
    model.save(folder / f"{index}.keras")
    model.save_weights(folder / f"{index}.weights.h5")
    np.savez(folder / f"{index}.npz", x=x, y=model(x))

model = keras.Sequential([keras.Input((None, 3)), layer, keras.layers.Dense(2)])
model.compile("adam", "mse")
model.optimizer.build(model.trainable_variables)
model.save(folder / "with-head.keras")
