import pytest

from sensorium.daemon import daemon
from sensorium.retention import maintenance


@pytest.fixture
def seldom(monkeypatch):
    """Check the config rarely, which makes long timelines with no edit much cheaper."""
    monkeypatch.setattr(daemon, "POLL_SECONDS", 60)
    monkeypatch.setattr(maintenance, "_TRIM_SECONDS", 60)
