import json
import re

import polars as pl
import pytest

from audit_assets.config import Masking
from audit_assets.governance.masking import Masker
from audit_assets.recorder.credentials import CREDENTIALS
from tests.logs import event, tool

# Put together here so that no scanner takes this file for a leak.
FILL = "a1B2c3D4e5" * 4
CREDENTIAL_CASES = [
    *(("{}", prefix + FILL) for prefix in ("sk-", "sk-ant-api03-", "sk_live_", "ghp_", "xoxb-", "AIza", "hf_")),
    ("{}", "AKIA" + "A1B2C3D4" * 2),
    ("{}", f"eyJ{FILL}.eyJ{FILL}.{FILL}"),
    ("Authorization: Basic {}", "dXNlcjpwYXNz"),
    ("Bearer {}", "abc123def"),
    ("postgres://app:{}@db/orders", "hunter2"),
    ('{{"password": "{}"}}', "correct horse"),
    ("AWS_SECRET_ACCESS_KEY={}", FILL),
    ("https://example.com/?token={}", FILL),
    ("-----BEGIN RSA " + "PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", FILL),
]
PERSONAL = ["ann.lee+x@mail.example.co.uk", "12345@163.com", "+1 415 555 0132", "+8613812345678", "+44 20 7946 0958"]
PERSONAL += ["(415) 555-0132", "415-555-0132", "13812345678", "138 1234 5678"]
PERSONAL += ["4111 1111 1111 1111", "5555-5555-5555-4444", "378282246310005"]
HARMLESS = [
    "2026-03-02T10:00:06.250+08:00 2026-03-02 10:00:06",
    "1772700000 1772700000100 1772700000100000 1772700000100000000",
    "order 5521, #W6239298, ORD-13812345678, 4111111111111112, item 4900661478",
    "aaaaaaaa-4111-1111-1111-111111111111 d0f631ca1ddba8db3bcfcb9e057cdc98",
    "0.4111111111111111 3.13812345678 1,234,567.89 10.42.0.37 v1.415.555.0132",
    "task-management-system-for-teams risk-assessment-of-the-quarter",
    "claude-sonnet-4-5@20250929 react@18.2.0 icon@2x.png",
    '{"max_tokens": 4096, "password": null, "token": "USD"} the bearer of bad news',
    "hotel: 1234567",
]
SURROUNDINGS = ["{}", "see {}.", "line\n{}\nnext", "电话{}谢谢", "{0},{0} {0}"]


def mask(text, **settings):
    return Masker(Masking(**settings)).mask(pl.Series([text])).item()


@pytest.mark.parametrize(("frame", "secret"), [*CREDENTIAL_CASES, *(("{}", value) for value in PERSONAL)])
def test_it_is_masked_in_plain_text_and_in_json_which_stays_json(frame, secret):
    for surrounding in SURROUNDINGS:
        text = surrounding.format(frame.format(secret))
        assert secret not in mask(text)
        assert secret not in json.loads(mask(json.dumps({"text": text})))["text"]


@pytest.mark.parametrize(("frame", "secret"), CREDENTIAL_CASES)
def test_credential_patterns_work_in_the_standard_library_too(frame, secret):
    text = frame.format(secret)
    for pattern in CREDENTIALS:
        text = re.sub(pattern, r"\1[SECRET]", text)
    assert text == mask(frame.format(secret), personal_data=False)


@pytest.mark.parametrize("text", HARMLESS)
def test_ids_numbers_and_times_survive(text):
    assert mask(text) == text


def test_a_masked_json_number_becomes_a_string():
    assert json.loads(mask('{"card":4111111111111111,"phone":4155550132}')) == {"card": "[CARD]", "phone": "[PHONE]"}


def test_users_add_patterns_and_may_keep_personal_data_but_never_credentials():
    masked = mask(f"EMP-123 a@example.com sk-{FILL}", personal_data=False, patterns=(r"EMP-\d+",))
    assert masked == "[MASKED] a@example.com [SECRET]"


def test_nothing_sensitive_is_stored_anywhere(audit):
    key, email = f"sk-{FILL}", "ann@example.com"
    both = f"{key} {email}"
    tags = {"owner": email, "api_key": "swordfish", email: "x"}
    lines = [
        event("SESSION_START", 0, email, user_id=email, agent=both, tags=tags, user_input=both, extra={"x": both}),
        tool(
            both, 1, email, status="FAILED", error=both, error_type=both, event_id=key, trace_url=f"https://x/?k={key}"
        ),
        "x" * 190 + f" {both}",
    ]
    audit.write(lines, f"{email}/log.jsonl").run()
    files = [path for path in audit.lake.rglob("*") if path.is_file()]
    stored = "".join(
        pl.read_parquet(path).write_ndjson() if path.suffix == ".parquet" else path.read_text() for path in files
    )
    assert "[SECRET] [EMAIL]" in stored
    assert not [secret for secret in (FILL[:6], email, "swordfish") if secret in stored]


def test_what_differs_only_in_masked_text_stays_different(audit):
    audit.run(*(tool("mail", 0, who, user_id=who, kwargs={"to": who}) for who in ("a@example.com", "b@example.com")))
    calls = audit.table("tool_calls")
    assert [calls[name].n_unique() for name in ("session_id", "user_id", "input_hash")] == [2, 2, 2]
    assert audit.rows("payloads", "input") == ['{"to":"[EMAIL]"}'] * 2
    assert len(audit.ask("sessions", "--user", "a@example.com")) == 1
    assert audit.ask("session", "a@example.com")["summary"]["session_id"].startswith("anon-")


def test_a_key_changes_the_pseudonyms():
    names = pl.Series(["a@example.com", "u-17"])
    plain, keyed = (Masker(Masking(), key).pseudonymize(names).to_list() for key in ("", "k"))
    assert plain[0] != keyed[0]
    assert plain[1] == keyed[1] == "u-17"
