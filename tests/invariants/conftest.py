import pytest

from tests.harness import Audit


@pytest.fixture(scope="session")
def new_audit(tmp_path_factory):
    """Makes an empty folder of logs and a lake. Hypothesis would share the `audit` fixture among its examples."""
    return lambda: Audit(tmp_path_factory.mktemp("example"))
