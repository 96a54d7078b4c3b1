"""What a command sets up for its whole process, which a library must not do on import."""

import argparse
import importlib
import logging
import os
import sys
import threading
import time
from pathlib import Path

import platformdirs

from tcnjax.cli.options import UNAVAILABLE


def prepare(args: argparse.Namespace) -> None:
    import jax

    from tcnjax import hardware

    hardware.use_every_core()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        cache = platformdirs.user_cache_path("tcnjax") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(cache))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if not args.traceback:
        _hush_orbax()
    if args.cluster is not None:
        _join(args)  # Before the user's modules, which may start JAX.
    elif args.hosts is not None or args.host_index is not None:
        raise ValueError("--hosts and --host-index need --cluster HOST:PORT, the address of host 0")
    for name in args.imports:
        _import(name)


def lost_a_host(error: Exception) -> bool:
    """JAX has no class for it, and names only the transport or the status."""
    signs = ("Gloo", "NCCL", "UNAVAILABLE", "DEADLINE_EXCEEDED")
    return _in_cluster() and any(sign in str(error) for sign in signs)


def leave_cluster(status: int) -> int:
    """After a failure, an orderly exit would wait minutes for hosts that are waiting for us."""
    if _in_cluster():
        sys.stdout.flush()
        time.sleep(2)  # For hosts with the same error to print it before they lose this one.
        os._exit(status)
    return status


def _hush_orbax() -> None:
    """It logs a traceback for each array that it cannot write or read. We report the cause once."""
    for name in ("absl", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    usual = sys.unraisablehook
    sys.unraisablehook = lambda e: None if "Event loop is closed" in str(e.exc_value) else usual(e)


def _in_cluster() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()


def _join(args: argparse.Namespace) -> None:
    from tcnjax import hosts

    def give_up() -> None:
        whom = f"all {args.hosts} hosts at {args.cluster}" if args.hosts else "the other hosts"
        print(
            f"tcnjax: error: waited {args.join_timeout} s for {whom} to join: start the same "
            "command on each, check that they reach host 0, or raise --join-timeout",
            file=sys.stderr,
        )
        os._exit(UNAVAILABLE)

    if args.join_timeout < 1:
        raise ValueError(f"--join-timeout must be 1 or more, not {args.join_timeout}")
    # JAX's own timeout aborts the process with a stack dump, so ours comes first.
    watchdog = threading.Timer(args.join_timeout, give_up)
    watchdog.start()
    try:
        hosts.join(args.cluster, args.hosts, args.host_index, args.join_timeout + 30)
    finally:
        watchdog.cancel()


def _import(name: str) -> None:
    is_file = name.endswith(".py")
    if is_file and not Path(name).is_file():
        raise FileNotFoundError(f"cannot import {name}, which does not exist: check the path")
    folder, module = (Path(name).parent, Path(name).stem) if is_file else (Path(), name)
    sys.path.insert(0, str(folder.resolve()))
    try:
        imported = importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ValueError(
            f"cannot import {name} ({error}): give an installed module or the path of a .py file"
        ) from error
    origin = Path(getattr(imported, "__file__", None) or "")
    if is_file and origin.resolve() != Path(name).resolve():
        raise ValueError(f"cannot import {name}, as another module is named {module}: rename it")
