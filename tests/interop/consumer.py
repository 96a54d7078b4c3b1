"""Uses an exported file as a stranger would: `python consumer.py FILE IN.npz OUT.npz`.

A step is fed chunk by chunk, from a state whose shapes come from the file alone.
"""

import os
import sys
from pathlib import Path

import numpy as np


def open_stablehlo(path):
    import jax

    exported = jax.export.deserialize(bytearray(Path(path).read_bytes()))
    _, arguments = exported.in_tree.unflatten(exported.in_avals)
    return jax.jit(exported.call), {name: (a.shape, a.dtype) for name, a in arguments.items()}


def open_onnx(path):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    types = {"tensor(float)": np.float32, "tensor(int32)": np.int32}

    def call(**arrays):
        return dict(zip(names, session.run(None, arrays), strict=True))

    return call, {a.name: (a.shape, types[a.type]) for a in session.get_inputs()}


def stream(call, arguments, given):
    """`forget` names a row whose state is zeroed halfway."""
    forget = given.pop("forget", [])
    (rows, steps), chunk = given["inputs"].shape[:2], arguments["inputs"][0][1]
    state = {
        name: np.zeros((rows, *shape[1:]), dtype)
        for name, (shape, dtype) in arguments.items()
        if name.startswith("state_")
    }
    outputs = []
    for start in range(0, steps, chunk):
        now = {}
        for name, array in given.items():
            if array.ndim > 2 or name == "inputs":
                first, offset = divmod(start, steps // array.shape[1])
                array = array[:, first : first + arguments[name][0][1]]
                if "offset" in arguments and name != "inputs":
                    now["offset"] = np.array(offset, np.int32)
            now[name] = array
        for array in state.values() if start == steps // 2 else ():
            array[forget] = 0
        outputs.append(call(**now, **state))
        state = {name: np.array(outputs[-1].pop(f"next_{name}")) for name in state}
    return {name: np.concatenate([y[name] for y in outputs], axis=1) for name in outputs[0]}


def use(path, given):
    call, arguments = (open_onnx if path.endswith(".onnx") else open_stablehlo)(path)
    return stream(call, arguments, given) if "state_0" in arguments else call(**given)


def main(path, source, target):
    for name in ("tcnjax", "flax", *["jax"] * path.endswith(".onnx")):
        sys.modules[name] = None  # Importing it now fails.
    np.savez(target, **use(path, dict(np.load(source))))


if __name__ == "__main__":
    main(*sys.argv[1:])
