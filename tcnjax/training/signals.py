"""Stopping a run cleanly on Ctrl-C or SIGTERM, at the same point on every host."""

import contextlib
import signal
import threading
from collections.abc import Iterable, Iterator

from tcnjax import hosts
from tcnjax.errors import Interrupted


class Signals:
    """Notes in `received` that one has come to this host."""

    def __init__(self) -> None:
        self.received = False

    @contextlib.contextmanager
    def caught(self) -> Iterator[None]:
        """The first Ctrl-C or SIGTERM is only noted. A second Ctrl-C acts as it usually does."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def note(number: int, frame: object) -> None:
            self.received = True
            signal.signal(signal.SIGINT, usual[signal.SIGINT])

        usual = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)}
        for number in usual:
            signal.signal(number, note)
        try:
            yield
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def watch[T](self, items: Iterable[T]) -> Iterator[T]:
        """Yields `items`, but raises `Interrupted` soon after a signal comes to any host."""
        poll = hosts.Poll()
        for item in items:
            if poll(self.received):
                raise Interrupted
            yield item
