import socket

import polars as pl
import pytest

from audit_assets.errors import AuditError
from audit_assets.web import text, visit
from tests.harness import Audit
from tests.logs import event, llm, tool
from tests.privacy.world import conversation
from tests.web.pages import PAGES, browse, elements, links, read, words

TOKEN = "a-token-for-the-tests"
MARKUP = """ "'><img src=x onerror=alert(1)></title></style>{{ 7 * 7 }}"""


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    audit = Audit(tmp_path_factory.mktemp("whole")).configure('payloads = "full"\nmasking.personal_data = false')
    loop = (tool("mail", 4 + t / 10, "ann", arguments={"to": "ann@example.com"}, result="sent") for t in range(1, 7))
    return audit.run(*conversation("ann"), *loop, event("MEMORY_WRITE", 4, "ann", key="phone", value="4155550132"))


@pytest.fixture(scope="module")
def client(whole):
    return browse(whole)


def test_text_from_logs_never_becomes_markup(audit):
    about = {"agent": MARKUP, "user_id": MARKUP, "tags": {MARKUP: MARKUP}, "agent_version": MARKUP}
    audit.run(
        event("SESSION_START", 0, MARKUP, user_input=MARKUP, trace_url="javascript:alert(1)", **about),
        event("INTENT_CLASSIFIED", 1, MARKUP, intent=MARKUP),
        event("DECISION", 1, MARKUP, selected=MARKUP, alternatives=[MARKUP]),
        llm(2, MARKUP, model=MARKUP, cost_usd=1, response=MARKUP),
        *(tool(MARKUP, t, MARKUP, "FAILED", arguments={MARKUP: MARKUP}, error=MARKUP) for t in range(3, 9)),
        event("TASK_FAILED", 9, MARKUP),
    )
    client = browse(audit)
    client.post("/label", data={"session_id": MARKUP, "label": "failure", "note": MARKUP})
    pages = [client.get(page, query_string={"agent": MARKUP, "text": MARKUP}).text for page in (*PAGES, "/session")]
    pages += [
        client.get("/session", query_string={"id": MARKUP, "view": view}).text for view in ("turns", "tree", "step")
    ]
    for page in (*pages, audit.cli("report", "--out", "-").out):
        assert MARKUP.strip() in words(page) or "Name a session" in page
        active = [named for tag, named in elements(page) if tag in ("img", "script") or "onerror" in named]
        assert active in ([], [{"type": "module", "src": "/static/page.js"}])
        assert all(url.startswith(("/", "#")) and not url.startswith("//") for url in links(page))


def test_markdown_has_no_html_no_image_and_only_links_to_the_web():
    said = (
        f"# A <script>x</script>\n{MARKUP}\n\n![a](https://site.example/a.png) [b](javascript:alert(1)) [c](/label)"
        " <data:text/html,x>\n\n| d |\n|--:|\n| **e** |\n\n```skip\nf\n```"
    )
    found = elements(str(text.markdown(said)))
    assert {tag for tag, _ in found} == {
        "h4",
        "p",
        "a",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "strong",
        "pre",
        "code",
    }
    address = "https://site.example/a.png"
    assert [named for _, named in found if named] == [{"href": address, "title": address, "rel": "noreferrer nofollow"}]


def test_only_the_servers_own_files_may_run(client):
    policy = dict(part.split(" ", 1) for part in client.get("/errors").headers["Content-Security-Policy"].split("; "))
    assert (policy["script-src"], policy["connect-src"], "unsafe" in str(policy)) == ("'self'", "'self'", False)


@pytest.mark.parametrize(
    "url",
    ["javascript:alert(1)", " javascript://x/%0a", "data:text/html,x", "//x", "https://", "http://[", "http://a\tb"],
)
def test_only_a_web_address_becomes_a_link(url):
    assert text.web_address(url) is None
    assert text.web_address("HTTPS://traces.example/t/1?a=b") == "HTTPS://traces.example/t/1?a=b"


def test_whole_text_is_masked_on_the_way_out_and_search_does_not_give_it_away(whole, client):
    for table in ("payloads", "findings", "error_distribution"):
        assert "ann@example.com" in whole.table(table).write_ndjson()
    pages = [*PAGES, "/session?id=ann", "/session?id=ann&view=step&step=2", "/session?id=ann&view=turns"]
    pages += ["/step?id=ann&step=2", "/session?id=ann&text=write", "/sessions?text=write&csv=found"]
    pages += ["/findings?csv=findings", "/errors?csv=by-message"]
    shown = " ".join(client.get(page).text for page in pages) + whole.cli("report", "--out", "-").out
    assert ("write to [EMAIL]" in shown, "ann@example" in shown, "4155550132" in shown) == (True, False, False)
    for secret in ("ann@example.com", "to ann", "example", "41555"):
        assert "0 sessions" in read(client, f"/sessions?text={secret}&within=everything")
        assert "Found in 0 steps" in read(client, f"/session?id=ann&text={secret}")
    assert "1 session " in read(client, "/sessions?text=write+to")


def test_unmasked_text_is_shown_only_once_its_view_is_recorded(whole, monkeypatch):
    client = browse(whole, is_unmasked=True, by="dana")
    assert "write to ann@example.com" in read(client, "/session?id=ann&view=turns")
    assert "1 session " in read(client, "/sessions?text=ann@example")
    assert "ann@example.com" not in read(client, "/session?id=ann")
    assert "ann@example.com" in client.get("/step?id=ann&step=2").text
    views = pl.read_parquet(whole.lake / "annotations" / "text_views" / "*.parquet")
    assert views.select("recorded_by", "session_id", "page", "first_seq").rows() == [
        ("dana", "ann", "session", 2),
        ("dana", "ann", "search", 2),
        ("dana", "ann", "session", 2),
    ]

    def refuse(*_):
        raise AuditError("The disk is full.")

    monkeypatch.setattr(visit, "record", refuse)
    assert "ann@example.com" not in client.get("/session?id=ann&step=2").text


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:8377", 200), ("127.0.0.1", 200), ("[::1]:1", 200), ("site.example", 403), ("localhost.example", 403)],
)
def test_without_a_token_only_loopback_names_are_served(client, host, status):
    response = client.get("/errors", headers={"Host": host})
    assert response.status_code == status
    assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")


@pytest.mark.parametrize(
    "headers",
    [
        *({"Sec-Fetch-Site": site} for site in ("cross-site", "same-site")),
        *({"Origin": origin} for origin in ("http://site.example", "http://localhost:1", "null")),
    ],
)
def test_another_site_cannot_write(whole, client, headers):
    response = client.post("/label", data={"session_id": "ann", "label": "success"}, headers=headers)
    assert response.status_code == 403
    assert not (whole.lake / "annotations" / "labels").exists()


@pytest.mark.parametrize(
    ("destination", "status"), [("document", 200), ("image", 403), ("iframe", 403), ("empty", 403)]
)
def test_another_site_may_link_to_a_page_but_not_load_it(client, destination, status):
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
    assert client.get("/errors", headers=headers).status_code == status


@pytest.mark.builds("sessions")
def test_a_token_is_needed_for_every_page_and_the_name_with_it_signs_labels(audit):
    client = browse(audit.run(*conversation("ann")), token=TOKEN)
    for page in ("/", "/metrics", "/nowhere"):
        assert client.get(page).status_code == client.get(page, auth=("dana", "wrong")).status_code == 401
    assert client.get("/").headers["WWW-Authenticate"].startswith("Basic")
    scraped = client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}", "Host": "audit.example"})
    assert (scraped.mimetype, "agent_audit_" in scraped.text) == ("text/plain", True)
    client.post("/label", data={"session_id": "ann", "label": "success"}, auth=("dana", TOKEN))
    assert "success dana," in words(client.get("/session?id=ann", auth=("", TOKEN)))


def test_the_server_refuses_to_start_unsafely_or_on_a_port_in_use(whole, monkeypatch):
    assert "needs a token" in whole.cli("serve", "--host", "0.0.0.0").err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        printed = whole.cli("serve", "--port", taken.getsockname()[1])
    assert (printed.code, "Cannot listen on 127.0.0.1" in printed.err) == (2, True)
    monkeypatch.setenv("AUDIT_SERVE_TOKEN", "short")
    assert "easy to guess" in whole.cli("serve").err
