"""Masks what stands under a heading such as `password`, in CSV, in tables drawn with bars or tabs, and in SQL."""

import re
from collections.abc import Iterator

CUES = ("passw", "passphrase")
_NAME = "(?i-u:pass(?:word|wd|phrase))"
HEADING = rf"""(?:[,;|\t]|\\t) *(?:\\*")?(?:[A-Za-z]+[_ ])?{_NAME}(?:\\*")? *(?:[,;|\t\r\n]|\\+[nrt])""" + (
    rf"""|{_NAME}(?:\\*")?(?:(?:[,;\t]|\\+t)(?:\\*")?[A-Za-z]| +\|)"""
    rf"|(?i-u:insert into) [^\s(]+ ?\([^()]*{_NAME}"
)
"""In every text with such a heading. Valid in Polars."""

# In JSON, a table also ends where its string does.
_LINE_BREAKS = (
    r"(\r?\n)",
    r"""((?<!\\)(?:(?:\\+r)?\\+n|"|\\+"(?=[}\]]|, ?\\+"\w+\\+":))|: ?\\+")""",
)
_SEPARATORS = (r"\|", r"\t|(?<!\\)\\+t", ",", ";")
_SECRET_HEADING = r"""(?i)[ *`]*(?:\\*")?(?!has|is_|use|needs)(?:[a-z]+[_ ])?pass(?:word|wd|phrase)(?:\\*")?[ *`]*"""
_ANY_HEADING = r"""(?:\\*")?[\w#][\w #./-]*(?:\\*")?"""
_RULE = r"[-+=|: ]+"
_VALUE = r"""( *(?:\\*")?)((?:[^"\\]|\\+[^"\\]|""|\\"\\")*)"""
_NO_PASSWORD = r"(?i)\W*(?:null|none|nan|n/a|yes|no|true|false|required|optional|\[secret\])?\W*"

_SPACE = r"(?:\s|\\+[nrt])*+"
_LITERAL = r"""'(?:[^'"\\]|\\.|'')*+'"""
_CELL = rf"""(?:{_LITERAL}|\((?:{_LITERAL}|[^'"()]|\([^"()]*+\))*+\)|[^'"(),])++"""
_ROW = rf"\((?:{_CELL},?)++\)"
_INSERT = rf"(?i)(insert into [^\s(]++ ?\(([^()]*+)\){_SPACE}values)((?:{_SPACE},?{_SPACE}{_ROW})++)"


def mask_columns(text: str) -> str:
    text = re.sub(_INSERT, _masked_insert, text)
    for line_break in _LINE_BREAKS:
        parts = re.split(line_break, text)
        for separator in _SEPARATORS:
            if len(parts) > 1 and re.search(separator, text):
                parts[::2] = _masked_lines(parts[::2], ["", *parts[1::2]], separator)
        text = "".join(parts)
    return text


def _masked_insert(statement: re.Match[str]) -> str:
    is_secret = [re.fullmatch(_SECRET_HEADING, re.sub(_SPACE, "", name[:200])) for name in statement[2].split(",")]

    def masked_row(row: re.Match[str]) -> str:
        secrets = iter(is_secret)

        def masked_cell(cell: re.Match[str]) -> str:
            return re.sub(f"(?!''(?!')){_LITERAL}", "'[SECRET]'", cell[0], count=1) if next(secrets, None) else cell[0]

        return f"({re.sub(_CELL, masked_cell, row[0][1:-1])})"

    return statement[1] + re.sub(_ROW, masked_row, statement[3])


def _masked_lines(lines: list[str], breaks: list[str], separator: str) -> Iterator[str]:
    """A table is a run of lines with as many cells each. Only its first line has headings."""
    width = 0
    columns: list[int] = []
    for line, break_before in zip(lines, breaks, strict=True):
        if break_before.endswith('"'):
            width, columns = 0, []
        if re.fullmatch(_RULE, line):
            yield line
            continue
        cells, separators = _split(line, separator)
        if len(cells) != width:
            width, columns = len(cells), _secret_columns(cells, is_padded="|" in separators)
            yield line
            continue
        for column in columns:
            cells[column] = _masked_cell(cells[column])
        yield "".join(cell + after for cell, after in zip(cells, [*separators, ""], strict=True))


def _split(line: str, separator: str) -> tuple[list[str], list[str]]:
    cells, separators, start = [], [], 0
    for token in re.finditer(rf'"[^"]*"|({separator})', line):
        if token[1]:
            cells.append(line[start : token.start()])
            separators.append(token[1])
            start = token.end()
    return [*cells, line[start:]], separators


def _secret_columns(cells: list[str], *, is_padded: bool) -> list[int]:
    """Names with a space after each comma are code or a sentence."""
    if len(cells) == 1 or not (is_padded or all(re.fullmatch(_ANY_HEADING, cell) for cell in cells[1:])):
        return []
    return [column for column, cell in enumerate(cells) if len(cell) < 200 and re.fullmatch(_SECRET_HEADING, cell)]


def _masked_cell(cell: str) -> str:
    match = re.match(_VALUE, cell)
    if not match or re.fullmatch(_NO_PASSWORD, (value := match[2].rstrip(" "))[:100]):
        return cell
    return f"{match[1]}[SECRET]{cell[match.start(2) + len(value) :]}"
