"""Our own exceptions. Bad input raises the built-in `ValueError` or `OSError`."""


class Interrupted(Exception):
    """A signal stopped the run. By the time that it reaches the caller, the run is saved."""
