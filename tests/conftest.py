import gc
import os
import shutil
import tempfile
import uuid
from pathlib import Path

import certifi
import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from tests.faults.servers import running_minio
from tests.harness import Audit, build_only, cli, skip_expectations
from tests.logs import hex_id

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
LACKS_PUBLIC_LOGS = "" if SHARED.is_dir() or os.environ.get("CI") else "the public logs are not beside this checkout"
QUIET = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing-only",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "GCSFS_NO_TELEMETRY": "1",
    "NO_GCE_CHECK": "true",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "COLUMNS": "80",
}
for name in [name for name in os.environ if name.startswith(("AUDIT_", "AWS_", "AZURE_", "GOOGLE_"))]:
    del os.environ[name]
os.environ.update(QUIET)
# With Dagster and Great Expectations loaded, each full collection takes a second.
gc.set_threshold(50_000, 20, 100)


def pytest_configure(config):
    config.addinivalue_line("markers", "builds(*tables): runs stop at these tables, unless THOROUGH is set")
    if not hasattr(config, "workerinput"):
        os.environ["TEST_COMMON_FOLDER"] = tempfile.mkdtemp(prefix="agent-audit-tests-")
        config.add_cleanup(lambda: shutil.rmtree(common_folder()))


def common_folder():
    """All the workers of one run of the tests have the same."""
    return Path(os.environ["TEST_COMMON_FOLDER"])


def pooled_logs(item):
    """Where a test that stops early leaves its logs for `test_pooled_logs.py`."""
    return common_folder() / "pooled" / hex_id(item.nodeid, 16)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name == "test_pooled_logs.py")


def pytest_collection_finish():
    # Or pytest's five last collections would each walk over all that has been imported.
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    try:
        return (yield)
    finally:
        if item.get_closest_marker("builds"):
            (common_folder() / f"{pooled_logs(item).name}.ended").touch()


@pytest.fixture
def audit(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    audit = Audit(tmp_path)
    tables = {table for marker in request.node.iter_markers("builds") for table in marker.args}
    if not tables:
        yield audit
        return
    build_only(tables, monkeypatch)
    yield audit
    if audit.logs.exists():
        shutil.copytree(audit.logs, pooled_logs(request.node))


@pytest.fixture(scope="session")
def _prepared():
    return {}


@pytest.fixture
def prepared(_prepared, tmp_path_factory, monkeypatch):
    """Gives the audit that a function sets up. Only the first test calls it, and the others get a copy."""

    def prepared(prepare):
        if prepare not in _prepared:
            folder = tmp_path_factory.mktemp("prepared")
            prepare(Audit(folder / "in-use"))
            _prepared[prepare] = shutil.copytree(folder / "in-use", folder / "saved")
        # The ledger knows logs by their paths and times, so the copy goes where they were.
        saved, in_use = _prepared[prepare], _prepared[prepare].with_name("in-use")
        shutil.rmtree(in_use)
        audit = Audit(in_use)
        monkeypatch.chdir(shutil.copytree(saved, in_use, dirs_exist_ok=True))
        return audit

    return prepared


@pytest.fixture
def no_expectations(monkeypatch):
    skip_expectations(monkeypatch)


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The sample in `data/`, audited once, with what that `printed`. Tests only read it."""
    audit = Audit(tmp_path_factory.mktemp("sample"), logs=ROOT / "data" / "logs")
    audit.configure((ROOT / "data" / "audit.toml").read_text())
    lake, printout = common_folder() / "sample", common_folder() / "sample.txt"
    with FileLock(common_folder() / "sample.lock"):
        if not printout.exists():
            printed = cli("run", audit.logs, "--lake", lake, "--config", audit.config)
            assert printed.code == 0, printed.err
            printout.write_text(printed.out, encoding="utf-8")
    shutil.copytree(lake, audit.lake)
    audit.printed = printout.read_text(encoding="utf-8")
    return audit


@pytest.fixture(scope="session")
def corpus():
    if LACKS_PUBLIC_LOGS:
        pytest.skip(LACKS_PUBLIC_LOGS)
    return SHARED / "corpus"


@pytest.fixture(scope="session")
def moto():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if not shutil.which("minio"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("minio is not on the PATH; see docs/architecture.md")
    with running_minio(tmp_path_factory.mktemp("minio")) as endpoint:
        yield endpoint


@pytest.fixture
def s3_endpoint(request):
    """The server that the test names, else the one in TEST_S3_SERVER, else MinIO if it is there: moto is slower."""
    default = os.environ.get("TEST_S3_SERVER", "minio" if shutil.which("minio") else "moto")
    return request.getfixturevalue(getattr(request, "param", default))


@pytest.fixture(scope="session")
def one_certificate(tmp_path_factory):
    """Each S3 client would take 80 ms to load them all, though the local servers use none."""
    path = tmp_path_factory.mktemp("certificates") / "one.pem"
    path.write_bytes(b"".join(Path(certifi.where()).read_bytes().partition(b"-----END CERTIFICATE-----")[:2]))
    return path


@pytest.fixture
def bucket(s3_endpoint, one_certificate, monkeypatch):
    """A file system on a local S3 server, and the URL of a new bucket there."""
    from audit_assets.lake.filesystems import bucket_at

    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(one_certificate))
    name = f"audit-{uuid.uuid4().hex[:12]}"
    s3 = bucket_at(f"s3://{name}").fs
    s3.call_s3("create_bucket", Bucket=name)
    return s3, f"s3://{name}"
