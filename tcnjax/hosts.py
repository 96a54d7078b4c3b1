"""Joining the hosts of a cluster, and the little that they must agree on outside a step.

Every host has to call the same functions here in the same order. On one host they cost nothing.
"""

import builtins
import functools
import json
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils

from tcnjax import hardware


def join(
    cluster: str, hosts: int | None = None, index: int | None = None, timeout: int = 300
) -> None:
    """Connects this process to the others. It must come before any other use of JAX.

    Args:
        cluster: "auto" lets JAX detect a Cloud TPU slice, Slurm or Open MPI. `HOST:PORT` is the
            address of host 0, and then nothing is detected.
        hosts: How many processes there are, if an address is given.
        index: Which of them this is, from 0.
        timeout: Seconds to wait for the others, after which JAX aborts the process.
    """
    options: dict[str, Any] = {}
    if cluster != "auto":
        if not cluster.rpartition(":")[2].isdigit():
            raise ValueError(f"--cluster is auto or the HOST:PORT of host 0, not {cluster!r}")
        if hosts is None or index is None or not 0 <= index < hosts:
            raise ValueError("--cluster HOST:PORT needs --hosts N and --host-index 0 to N - 1")
        options = {
            "coordinator_address": cluster,
            "coordinator_bind_address": cluster,  # The default is every interface.
            "cluster_detection_method": "deactivate",
        }
    # The service would swallow a SIGTERM that comes before or after the training loop.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            num_processes=hosts, process_id=index, initialization_timeout=timeout, **options
        )
    except ValueError as error:
        raise ValueError(
            f"found no cluster ({error}): give --cluster HOST:PORT --hosts N --host-index I"
        ) from error
    gather(None)  # Opens the connections now, while all hosts are in step.


def is_primary() -> bool:
    """Whether this is the one host that writes logs and results."""
    return jax.process_index() == 0


def gather[T](value: T) -> list[T]:
    """Every host's value, which must be JSON."""
    if jax.process_count() == 1:
        return [value]
    text = json.dumps(value).encode()
    longest = int(multihost_utils.process_allgather(np.int32(len(text))).max())
    padded = np.frombuffer(text.ljust(max(1 << longest.bit_length(), 1024)), np.uint8)
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]


def together[T](fn: Callable[[], T]) -> T:
    """Calls `fn` on every host. If it refuses on any, all raise, and none is left waiting."""
    try:
        result = fn()
    except (OSError, ValueError) as error:
        kind = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
        gather([kind.__name__ if issubclass(kind, OSError) else "ValueError", str(error)])
        raise
    for host, (name, message) in enumerate(gather(["", ""])):
        if name:
            raise getattr(builtins, name)(f"on host {host}, {message}")
    return result


def on_primary(fn: Callable[[], Any]) -> Any:
    """Calls `fn` on the primary host alone. All get its result, as JSON, or its error."""
    return gather(together(fn if is_primary() else lambda: None))[0]


def on_any(flag: bool) -> Any:
    """Whether `flag` is true on any host. It waits for the others only once it is read."""
    return flag if jax.process_count() == 1 else _any(_spread(flag))


class Poll:
    """`on_any` for a tight loop. Many hosts get the answer a call late, so that none waits."""

    def __init__(self) -> None:
        self._pending = False

    def __call__(self, flag: bool) -> bool:
        earlier, self._pending = self._pending, on_any(flag)
        return bool(flag if jax.process_count() == 1 else earlier)


_any = jax.jit(jnp.any)


@functools.cache
def _spread(flag: bool) -> jax.Array:
    layout = hardware.Layout.over_devices(jax.device_count())
    return layout.place(np.full(len(layout.rows), flag), layout.by_row)
