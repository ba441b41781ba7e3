"""Writes the small lake of this release's format that every later release must open. Run it once for each format."""

import json
import os
import shutil
import tempfile
from datetime import UTC, date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from moto.server import ThreadedMotoServer

from audit_assets.cli.main import exit_code
from audit_assets.lake.filesystems import bucket_at
from audit_assets.lake.manifest import FORMAT_VERSION

LAKES = Path(__file__).parents[1] / "tests" / "lakes"
SETTINGS = """\
hash_key = "fixture"
timezone = "Asia/Shanghai"
prices = [{model = "house-model", input_mtok = 10, output_mtok = 20}]
agents.clinic.payloads = "hashes"
contracts = [{agent = "shop", since = 2026-03-01, forbidden_tools = ["delete_*"]}]
"""


def _native(session: str, day: int, agent: str, user: str) -> list[dict[str, object]]:
    steps: list[tuple[str, dict[str, object]]] = [
        ("SESSION_START", {}),
        ("USER_MESSAGE", {"text": f"Words of {session}"}),
        ("LLM_CALL_END", {"model": "house-model", "prompt_tokens": 1000, "completion_tokens": 500}),
        ("TOOL_CALL_END", {"function": "find", "status": "FAILED", "error": "Order 7 not found"}),
        ("TASK_COMPLETED", {}),
    ]
    envelope = {"session_id": session, "agent": agent, "user_id": user}
    return [
        envelope | {"event_type": kind, "timestamp": f"2026-03-0{day}T10:00:0{second}Z", "details": details}
        for second, (kind, details) in enumerate(steps)
    ]


def _trace() -> dict[str, object]:
    stated = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "house-model",
        "gen_ai.usage.input_tokens": "2000",
    }
    start = int(datetime(2026, 3, 4, 10, tzinfo=UTC).timestamp()) * 10**9
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "startTimeUnixNano": start, "endTimeUnixNano": start + 10**9}
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in stated.items()]
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span | {"attributes": attributes}]}]}]}


def _write(folder: Path) -> None:
    """The logs come from a bucket, so that the lake names no folder of this machine."""
    bucket, config = bucket_at("s3://logs").fs, folder / "audit.toml"
    bucket.call_s3("create_bucket", Bucket="logs")
    (folder / "logs").mkdir()

    def command(*arguments: str) -> None:
        assert exit_code([*arguments, "--lake", str(folder / "lake"), "--config", str(config)]) == 0

    def deliver(name: str, *lines: object) -> None:
        (folder / "logs" / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
        bucket.put_file(str(folder / "logs" / name), f"s3://logs/{name}")
        command("run", "s3://logs")

    config.write_text(SETTINGS)
    deliver("first.jsonl", *_native("pruned", 2, "shop", "u-1"), *_native("kept", 3, "shop", "u-1"), "no record")
    deliver("late.jsonl", *_native("hashed", 3, "clinic", "u-2"), *_native("erased", 3, "shop", "u-3"))
    deliver("trace.json", _trace())
    command("review", "label", "kept", "failure", "--note", "Wrong order", "--by", "reviewer")
    command("set-standing", "shop", "supervised", "--note", "On trial", "--by", "owner")
    command("forget", "--user", "u-3")
    age = datetime.now(ZoneInfo("Asia/Shanghai")).date() - date(2026, 3, 3)
    config.write_text(f"{SETTINGS}retention.events_days = {age.days}")
    command("prune")
    config.write_text(SETTINGS)


if __name__ == "__main__":
    archive = LAKES / f"format-{FORMAT_VERSION}"
    if archive.with_suffix(".zip").exists():
        raise SystemExit(f"{archive.name}.zip exists, and must never change.")
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    os.environ.update(
        AWS_ENDPOINT_URL="http://{}:{}".format(*server.get_host_and_port()),
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_EC2_METADATA_DISABLED="true",
    )
    with tempfile.TemporaryDirectory() as folder:
        _write(Path(folder))
        shutil.make_archive(str(archive), "zip", folder)
    server.stop()
