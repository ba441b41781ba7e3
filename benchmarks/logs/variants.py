"""Each public function fills a folder with the records of another in a harder form. The totals stay the same."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks.logs import otlp
from benchmarks.logs.folders import write_lines
from benchmarks.logs.text import Writer

_BAD_SHARE = 0.01


def with_bad_lines(folder: Path, native_logs: Path) -> None:
    for path in native_logs.iterdir():
        write_lines(folder / path.name, _damaged(_lines([path]), Writer(f"damage {path.name}")))


def small_files(folder: Path, logs: Path, files: int) -> None:
    """Cut as by a shipper that flushes every few seconds, so that sessions span files."""
    lines = list(_lines(logs.iterdir()))
    for number in range(files):
        share = lines[len(lines) * number // files : len(lines) * (number + 1) // files]
        write_lines(folder / f"{number // 1000:02}" / f"{number:05}.jsonl", share)


def one_file(folder: Path, logs: Path) -> None:
    write_lines(folder / "all.jsonl", _lines(logs.iterdir()))


def one_document(folder: Path, otlp_logs: Path) -> None:
    """One request, on one line."""
    batches = (line.removeprefix(otlp.OPENING).removesuffix(otlp.CLOSING) for line in _lines(otlp_logs.iterdir()))
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "request.json").open("wb") as file:
        file.write(otlp.OPENING + next(batches))
        file.writelines(b"," + batch for batch in batches)
        file.write(otlp.CLOSING)


def _lines(paths: Iterable[Path]) -> Iterator[bytes]:
    for path in sorted(paths):
        with path.open("rb") as file:
            yield from (line.removesuffix(b"\n") for line in file)


def _damaged(lines: Iterable[bytes], writer: Writer) -> Iterator[bytes]:
    for line in lines:
        yield line
        if writer.chance(_BAD_SHARE):
            cut_short = line[: writer.randrange(1, len(line) - 1)]
            not_json = f"WARNING {writer.word()}: {writer.hex(40)}".encode()
            bad_time = line.replace(b'"timestamp":"', b'"timestamp":"around ', 1)
            yield writer.choice((cut_short, cut_short, not_json, bad_time))
