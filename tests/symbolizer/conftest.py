from itertools import count

import pytest

from tests.support.programs import Named


@pytest.fixture
def name(tmp_path):
    """Each run has its own output folder, and its own cache unless it names one."""
    numbers = count()

    def run(profile, *options):
        folder = tmp_path / f"run-{next(numbers)}"
        return Named(profile, "--cache", folder / "cache", *options, out=folder / "out")

    return run
