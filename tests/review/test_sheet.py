import pytest

from audit_assets.errors import AuditError
from audit_assets.review.sheet import decoded, read_sheet

CLEAN = 'session_id,label,note\na,success,"Zoë, 很好"\nb,,\n-c,failure,\n'


def read(content, encoding=None):
    return [label[:5] for label in read_sheet(decoded(content, "f.csv", encoding), "f.csv")]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").replace("-c", "'-c").encode(),
        "sep=;\r\nSession ID;Agent;LABEL;Notes;\r\n a ;x;success;Zoë, 很好;\r\n;;;;\r\n-c;x;failure\r\n".encode(),
        "Week 12\t\t\n\nlabel\tsession\tcomment\nsuccess\ta\tZoë, 很好\nfailure\t-c\t\n".encode("utf-16"),
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(content):
    assert read(content) == [("a", "success", None, "Zoë, 很好", None), ("-c", "failure", None, None, None)]


def test_another_encoding_is_named_rather_than_guessed():
    assert read(CLEAN.encode("gb18030"), "gb18030") == read(CLEAN.encode())


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"", "no header"),
        (b"id,verdict\na,success\n", "no header"),
        (b"PK\x03\x04", "workbook"),
        (CLEAN.encode("gb18030"), "--encoding"),
        (b"session_id,label,label\n", "two columns"),
        (b"session_id,label,note\na,success,slow, but right\n", "row 2: It has more cells"),
        (b"session_id,label,note\n\na,,wrong order\n", "row 3: It has a note and no label"),
        (b'session_id,label,note\na,success,"open\nb,failure,\n', "not valid CSV"),
    ],
)
def test_a_sheet_that_would_lose_something_is_refused(content, problem):
    with pytest.raises(AuditError, match=problem):
        read(content)
