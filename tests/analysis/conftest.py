import pytest

from tcnjax.analysis import chunks


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """So that even these tiny batches are taken a few rows at a time."""
    monkeypatch.setattr(chunks, "STEPS_AT_ONCE", 16)
