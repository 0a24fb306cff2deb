"""An independent reading of the log and snapshot formats, to inspect and to damage files."""

import gzip
import struct
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .protocol import Decoder, blob, i32, i64

LOG_HEADER_BYTES = 16
RECORD_HEADER_BYTES = 12
STORED_STAT = "qqqqiiiqq"
OPEN_ACL_KEY = -1


class Record(NamedTuple):
    start: int
    end: int
    zxid: int
    type: int


def named_zxid(path: Path) -> int:
    return int(path.name.split(".")[1], 16)


def log_records(path: Path) -> list[Record]:
    """The whole records of a log, up to its padding or its torn tail."""
    raw = path.read_bytes()
    records = []
    start = LOG_HEADER_BYTES
    while start + RECORD_HEADER_BYTES <= len(raw):
        checksum, length = struct.unpack_from(">qi", raw, start)
        end = start + RECORD_HEADER_BYTES + length + 1
        txn = raw[start + RECORD_HEADER_BYTES : end - 1]
        if length <= 0 or raw[end - 1 : end] != b"B" or zlib.adler32(txn) != checksum:
            break
        _, _, zxid, _, kind = struct.unpack_from(">qiqqi", txn)
        records.append(Record(start, end, zxid, kind))
        start = end
    return records


def put_in_order(logs: Sequence[Path]) -> None:
    """Leaves each transaction of a stopped server's logs once, in order, and no log with none."""
    framed: list[tuple[int, bytes]] = []
    for log in logs:
        raw, records = log.read_bytes(), log_records(log)
        framed += [(record.zxid, raw[record.start : record.end]) for record in records]
        if records:
            header = raw[:LOG_HEADER_BYTES]
        else:
            log.unlink()
    ordered = sorted(dict(framed).items())
    if ordered != framed:
        for log in logs:
            log.unlink(missing_ok=True)
        merged = logs[0].with_name(f"log.{ordered[0][0]:x}")
        merged.write_bytes(header + b"".join(record for _, record in ordered))


def overwrite(path: Path, offset: int, raw: bytes) -> None:
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(raw)


def flip_byte(path: Path, offset: int) -> None:
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ 0x55]))


def forge(log: Path, old: bytes, new: bytes) -> None:
    """Changes the first record that holds `old`, and gives it a right checksum."""
    raw = log.read_bytes()
    record = next(r for r in log_records(log) if old in raw[r.start : r.end])
    txn = raw[record.start + RECORD_HEADER_BYTES : record.end - 1].replace(old, new)
    overwrite(log, record.start, i64(zlib.adler32(txn)) + blob(txn))


def looks_whole(snapshot: Path) -> bool:
    """A plain snapshot ends in a seal."""
    return snapshot.read_bytes().endswith(blob("/"))


def is_fuzzy(snapshot: Path) -> bool:
    """Whether a whole plain or gz snapshot holds a change later than the zxid in its name."""
    raw = snapshot.read_bytes()
    file = Decoder(gzip.decompress(raw) if snapshot.suffix == ".gz" else raw)
    file.fields("4siq")
    file.vector(lambda: file.fields("qi"))
    file.vector(lambda: (file.fields("q"), file.acl()))
    while file.string() != "/":
        file.buffer()
        _acl_key, _czxid, mzxid, *_, pzxid = file.fields("q" + STORED_STAT)
        if max(mzxid, pzxid) > named_zxid(snapshot):
            return True
    return False


def write_snapshot(
    folder: Path,
    zxid: int,
    child_creations: Mapping[str, int],
    changed_at: int = 0,
    version: int = 0,
) -> None:
    """A snapshot of the system nodes and some empty ones, each with a count of past children.

    It is fuzzy if the nodes were `changed_at` a later zxid than its own.
    """
    raw = b"ZKSN" + i32(2) + i64(-1) + i32(0) + i32(0)
    system = dict.fromkeys(["", "/zookeeper", "/zookeeper/quota", "/zookeeper/config"], 0)
    for path, count in {**system, **child_creations}.items():
        stat = struct.pack(">" + STORED_STAT, 0, changed_at, 0, 0, version, count, version, 0, 0)
        raw += blob(path) + blob("") + i64(OPEN_ACL_KEY) + stat
    raw += blob("/")
    (folder / "version-2").mkdir(exist_ok=True)
    sealed = raw + i64(zlib.adler32(raw)) + blob("/")
    (folder / "version-2" / f"snapshot.{zxid:x}").write_bytes(sealed)
