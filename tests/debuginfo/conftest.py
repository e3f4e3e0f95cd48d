import pytest

from symbolize_app.debuginfo.sources import client
from tests.support.fetching import scripted_server


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(client, "FIRST_BACKOFF", 0.001)


@pytest.fixture
def server():
    with scripted_server() as started:
        yield started


@pytest.fixture
def other_server():
    with scripted_server() as started:
        yield started
