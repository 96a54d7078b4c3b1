"""Refuses a run that cannot fit in memory, before it is killed for trying."""

import jax

from tcnjax.arrays import PyTree
from tcnjax.batch import Batch
from tcnjax.hardware import Layout, host_memory, memory_text


def require_for_state(layout: Layout, state: PyTree) -> None:
    """Counts the gradient and the best weights so far, but not a step's activations."""
    needed = layout.bytes_a_device((state, state.params, state.params))
    if needed > layout.memory_a_device:
        count = sum(leaf.size for leaf in jax.tree.leaves(state.params))
        raise ValueError(
            f"training {count:,} parameters takes {memory_text(needed)} on each device, which has "
            f"{memory_text(layout.memory_a_device)}: narrow the model, or try --sharding parameters"
        )


def require_for_batches(layout: Layout, row: Batch) -> None:
    """Those of one call are held twice: as they were made, and stacked."""
    row_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(row))
    needed = 2 * layout.steps_a_call * len(layout.rows) * row_bytes
    if needed > host_memory():
        raise ValueError(
            f"batches of {layout.batch_size:,} rows take {memory_text(needed)}, and this host has "
            f"{memory_text(host_memory())}: lower --batch-size"
        )
