"""The `keras-tcn` side, whose worker takes its packages from Keras's own environment."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tcn import TCN

from experiments.benchmarks.harness import Job
from experiments.benchmarks.workloads import LEARNING_RATE, STEPS_A_RUN, TCNWork


def trainer_step(work: TCNWork, _: str, params: Any) -> Job:
    """It has no weight normalization, and drops whole channels, both of which spare it work."""
    dilations = [2**index for index in range(work.blocks)]
    options = {
        "use_skip_connections": False,
        "return_sequences": True,
        "dropout_rate": work.dropout,
    }
    tcn, head = TCN(work.width, work.kernel_size, 1, dilations, **options), keras.layers.Dense(1)
    inputs = keras.Input((work.steps, work.inputs))
    model = keras.Model(inputs, head(tcn(inputs)[:, -(work.last or work.steps) :]))
    _assign(head, params["head"]["projection"])
    for index, block in enumerate(tcn.residual_blocks):
        for name, layer in params["body"][f"dilated_{index}"].items():
            theirs = {"conv_1": "conv1D_0", "conv_2": "conv1D_1", "shortcut": "matching_conv1D"}
            _assign(getattr(block, theirs[name]), layer)
    x, targets = map(tf.constant, work.data())

    def gradients(rows: int, variables: list, training: bool) -> tuple[Any, list]:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x[:rows], training=training) - targets[:rows]) ** 2)
        return loss, tape.gradient(loss, variables)

    loss, (first,) = gradients(2, [tcn.residual_blocks[0].conv1D_0.bias], False)
    evidence = {"loss": loss.numpy(), "first layer's gradient": first.numpy()}
    optimizer, variables = keras.optimizers.Adam(LEARNING_RATE), model.trainable_variables

    @tf.function
    def step() -> Any:
        loss, grads = gradients(work.batch, variables, True)
        optimizer.apply(grads, variables)
        return loss

    step()
    return Job(lambda: [step() for _ in range(STEPS_A_RUN)][-1].numpy(), STEPS_A_RUN, evidence)


def _assign(layer: Any, ours: dict[str, np.ndarray]) -> None:
    layer.set_weights([ours["kernel"].reshape(layer.kernel.shape), ours["bias"]])
