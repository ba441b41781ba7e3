"""Joins Parquet files of one schema by copying their row groups, at a fraction of the cost of encoding them again.

No library offers it. Only the footer changes; the numbers below are field ids in Apache Parquet's `parquet.thrift`.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from thrift.protocol.TCompactProtocol import TCompactProtocol
from thrift.Thrift import TType
from thrift.transport.TTransport import TMemoryBuffer

_MAGIC = b"PAR1"
_COPY_BYTES = 2**20
# FileMetaData, RowGroup, ColumnChunk and ColumnMetaData.
_ROWS, _ROW_GROUPS = 3, 4
_CHUNKS, _GROUP_OFFSET, _ORDINAL = 1, 5, 7
_CHUNK_OFFSET, _COLUMN, _PAGE_INDEXES = 2, 3, (4, 5, 6, 7)
_COLUMN_OFFSETS = (9, 10, 11, 14)
_SCALARS = {
    **{TType.BOOL: "Bool", TType.BYTE: "Byte", TType.I16: "I16", TType.I32: "I32", TType.I64: "I64"},
    **{TType.DOUBLE: "Double", TType.STRING: "Binary"},
}


@dataclass(slots=True)
class _Field:
    kind: int
    value: Any
    """For a struct, its fields by id. For a list, a `_Field` of the elements' kind and their values."""


def splice(parts: Sequence[Path], target: Path) -> None:
    footers = []
    with target.open("wb") as joined:
        joined.write(_MAGIC)
        for path in parts:
            with path.open("rb") as part:
                footer, end = _read_footer(part)
                for group in footer[_ROW_GROUPS].value.value:
                    _move(group, by=joined.tell() - len(_MAGIC))
                part.seek(len(_MAGIC))
                while block := part.read(min(_COPY_BYTES, end - part.tell())):
                    joined.write(block)
            footers.append(footer)
        whole, *others = footers
        for other in others:
            whole[_ROWS].value += other[_ROWS].value
            whole[_ROW_GROUPS].value.value += other[_ROW_GROUPS].value.value
        encoded = TMemoryBuffer()
        _write(TCompactProtocol(encoded), TType.STRUCT, whole)
        joined.write(encoded.getvalue() + len(encoded.getvalue()).to_bytes(4, "little") + _MAGIC)


def is_whole(path: Path) -> bool:
    """Whether it ends with a footer, which a file that was cut short or overwritten does not."""
    with path.open("rb", buffering=0) as file:
        room = file.seek(max(0, file.seek(0, os.SEEK_END) - 4 - len(_MAGIC))) - len(_MAGIC)
        return 0 < int.from_bytes(file.read(4), "little") <= room and file.read() == _MAGIC


def _read_footer(file: IO[bytes]) -> tuple[dict[int, _Field], int]:
    """With the place where it begins."""
    end = file.seek(-4 - len(_MAGIC), os.SEEK_END)
    start = file.seek(end - int.from_bytes(file.read(4), "little"))
    return _read(TCompactProtocol(TMemoryBuffer(file.read(end - start))), TType.STRUCT), start


def _move(group: dict[int, _Field], by: int) -> None:
    group.pop(_ORDINAL, None)
    offsets = [group.get(_GROUP_OFFSET)]
    for chunk in group[_CHUNKS].value.value:
        offsets += [chunk[_CHUNK_OFFSET], *map(chunk[_COLUMN].value.get, _COLUMN_OFFSETS)]
        # They are optional, and have offsets of their own outside the footer.
        for number in _PAGE_INDEXES:
            chunk.pop(number, None)
    for offset in offsets:
        if offset and offset.value:
            offset.value += by


def _read(protocol: Any, kind: int) -> Any:
    if kind in _SCALARS:
        return getattr(protocol, f"read{_SCALARS[kind]}")()
    if kind == TType.LIST:
        element, size = protocol.readListBegin()
        elements = _Field(element, [_read(protocol, element) for _ in range(size)])
        protocol.readListEnd()
        return elements
    fields = {}
    protocol.readStructBegin()
    while (header := protocol.readFieldBegin())[1] != TType.STOP:
        _, field_kind, number = header
        fields[number] = _Field(field_kind, _read(protocol, field_kind))
        protocol.readFieldEnd()
    protocol.readStructEnd()
    return fields


def _write(protocol: Any, kind: int, value: Any) -> None:
    if kind in _SCALARS:
        getattr(protocol, f"write{_SCALARS[kind]}")(value)
    elif kind == TType.LIST:
        protocol.writeListBegin(value.kind, len(value.value))
        for element in value.value:
            _write(protocol, value.kind, element)
        protocol.writeListEnd()
    else:
        protocol.writeStructBegin("")
        for number, field in value.items():
            protocol.writeFieldBegin("", field.kind, number)
            _write(protocol, field.kind, field.value)
            protocol.writeFieldEnd()
        protocol.writeFieldStop()
        protocol.writeStructEnd()
