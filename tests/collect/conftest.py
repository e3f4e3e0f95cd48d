import pytest

from tests.support.go_service import build_go_service


@pytest.fixture(scope="session")
def go_service(tmp_path_factory):
    return build_go_service(tmp_path_factory.mktemp("go"))
