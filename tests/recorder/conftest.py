import pytest

from audit_assets.recorder import Recorder


@pytest.fixture
def recorder(audit):
    recorder = Recorder(audit.logs, agent="helpdesk")
    yield recorder
    recorder.close()
