import shutil
from functools import partial

import pytest

from tests.faults.processes import Command, count_changes
from tests.faults.servers import Proxy
from tests.faults.story import FIRST, LATE
from tests.harness import Audit


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """Both deliveries, read by one run that nothing disturbed."""
    return Audit(tmp_path_factory.mktemp("clean")).write(LATE, "late.jsonl").run(*FIRST)


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """Sets up a lake, new or holding the first delivery, and says how many changes a run will make to it."""
    audit, tally = Audit(tmp_path_factory.mktemp("scene")).run(*FIRST), tmp_path_factory.mktemp("tally") / "changes"
    audit.write(LATE, "late.jsonl")

    def new_lake(is_new):
        lake = tmp_path_factory.mktemp("faulty") / "lake"
        return lake if is_new else shutil.copytree(audit.lake, lake)

    changes = {}
    for is_new in (False, True):
        lake = new_lake(is_new)
        printed = Command("run", audit.logs, "--lake", lake, prepare=partial(count_changes, lake, tally)).result()
        assert printed.code == 0
        changes[is_new] = int(tally.read_text())
    return lambda is_new: (audit.logs, new_lake(is_new), changes[is_new])


@pytest.fixture
def proxy(bucket, s3_endpoint, monkeypatch):
    """Stands between the product and the server. The file system in `bucket` goes round it."""
    with Proxy(s3_endpoint) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        # botocore waits seconds between attempts. s3fs's own retries remain.
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        yield proxy
        proxy.shutdown()
