import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

settings.register_profile(
    "quick",
    max_examples=12,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

_REAL_DATA = os.environ.get("TCNJAX_DATA")


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    """Whatever a test gets wrong, nothing is fetched from beyond this machine."""
    import pooch

    retrieve = pooch.retrieve

    def loopback_only(url, *args, **kwargs):
        assert url.startswith("http://127.0.0.1:"), f"a test tried to download {url}"
        return retrieve(url, *args, **kwargs)

    monkeypatch.setattr(pooch, "retrieve", loopback_only)


@pytest.fixture(scope="session", autouse=True)
def own_caches(tmp_path_factory):
    """Decoded sound and prepared data sets stay out of the user's own folders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TFDS_DATA_DIR", str(tmp_path_factory.mktemp("tfds")))
        yield


@pytest.fixture
def real_data():
    if not _REAL_DATA:
        pytest.skip("set TCNJAX_DATA to a folder of the public data sets")
    return Path(_REAL_DATA).resolve()
