import os
import socket
from pathlib import Path

# Tests run side by side, so each keeps to one thread. This must come before NumPy is imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", NIPYPE_NO_ET="1", NO_ET="1")

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

DATA = Path(os.environ.get("EVENSITE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def shared_data():
    if not DATA.is_dir():
        pytest.skip("needs the real scans and expected values; set EVENSITE_TEST_DATA")
    return DATA


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """Fail any test whose own process tries to reach another machine."""
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        assert host in (None, "localhost", "127.0.0.1", "::1"), f"tried to reach {host}"
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
