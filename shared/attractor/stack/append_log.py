"""The embedded server's append-only log: checksums for it while it grows, and its mending before a start.

The log is a snapshot (`.base.rdb`), files of later commands (`.incr.aof`) and a manifest that lists them.
Valkey keeps no checksum of the commands, so it would believe an overwritten digit, and a log that is cut
between two commands. Hence each file has a `.sums` beside it, with its length and a CRC of each block.
"""

import logging
import re
import shutil
import struct
import subprocess
import tempfile
import time
import zlib
from pathlib import Path
from typing import NamedTuple

from attractor.durable import remedy, sync
from attractor.errors import Unavailable

log = logging.getLogger(__name__)

_BLOCK = 2**14
_MANIFEST = "appendonly.aof.manifest"
_FILE = re.compile(r"appendonly\.aof\.(\d+)\.(base\.rdb|incr\.aof)")
_LISTED = re.compile(r"file (appendonly\.aof\.(\d+)\.([bi])\w+\.\w+) seq \2 type (\3|h)( [ -~]*)?\n")
_COUNT, _LENGTH = re.compile(rb"\*([1-9]\d{0,8})\r\n"), re.compile(rb"\$(\d{1,10})\r\n")
_MULTI, _EXEC = b"*1\r\n$5\r\nMULTI\r\n", b"*1\r\n$4\r\nEXEC\r\n"


class _Sums(NamedTuple):
    length: int
    blocks: list[int]


def seal(folder: Path) -> None:
    """Extend the checksums over what the server has written since the last call."""
    for path in _files(folder):
        length, blocks = _read_sums(path)
        if path.stat().st_size <= length:
            continue
        with path.open("rb") as file:
            file.seek(length)
            while content := file.read(_BLOCK - length % _BLOCK):
                blocks.append(zlib.crc32(content, blocks.pop() if length % _BLOCK else 0))
                length += len(content)
        packed, draft = struct.pack(f"<Q{len(blocks)}I", length, *blocks), folder / "sums.part"
        draft.write_bytes(zlib.crc32(packed).to_bytes(4, "little") + packed)
        draft.replace(_sums_path(path))
    _drop_stale_sums(folder)


def mend(folder: Path, server: Path) -> None:
    """Cut a damaged log back to its sound part, and keep the original. `server` is Valkey's binary."""
    if not (files := _files(folder)):
        _drop_stale_sums(folder)
        return
    try:
        _mend(folder, files, server)
    except OSError as error:
        raise Unavailable(f"Cannot mend the log in {folder} ({error}). {remedy(error.errno)}") from None


def _mend(folder: Path, files: list[Path], server: Path) -> None:
    listed = _listed(folder, files)
    faults = [] if listed else [f"{folder / _MANIFEST} does not match the files beside it"]
    bases = [path for path in files if path.suffix == ".rdb"]
    parts = listed or [*bases[:1], *(path for path in files if path.suffix == ".aof")]
    cuts: dict[Path, int] = {}
    for path in parts:
        sums, size = _read_sums(path), path.stat().st_size
        sound = _sound_snapshot(path, sums, server) if path in bases else _sound_commands(path, sums)
        if sound < (whole := max(size, sums.length)) or (path in bases and not sound):
            faults.append(f"{path} is damaged from byte {sound:,} of {whole:,}")
            cuts[path] = sound
        if sound < sums.length or (
            sound < size and path not in bases
        ):  # The commands after a gap are no use.
            cuts |= dict.fromkeys(parts[parts.index(path) + 1 :], 0)
            break
    if not faults:
        return
    original = Path(tempfile.mkdtemp(prefix=time.strftime("damaged-%Y%m%d-%H%M%S-"), dir=folder.parent))
    if not bases or cuts.get(parts[0]) == 0:
        folder.replace(original)
    else:
        shutil.copytree(folder, original, dirs_exist_ok=True)
        for path in (*original.iterdir(), original, folder.parent):
            sync(path)
        _cut(folder, parts, cuts)
    log.warning(
        "The job store's log was mended: %s. The original is kept in %s. Ended jobs, data sets and models "
        "come back from their files; a job that had not ended may have to be submitted again.",
        "; ".join(faults),
        original,
    )


def _cut(folder: Path, parts: list[Path], cuts: dict[Path, int]) -> None:
    for path, length in cuts.items():
        with path.open("r+b") as file:
            file.truncate(length)
        sync(path)
        _sums_path(path).unlink(missing_ok=True)
    lines = [f"file {p.name} seq {_sequence(p)} type {'b' if p.suffix == '.rdb' else 'i'}\n" for p in parts]
    (folder / _MANIFEST).write_text("".join(lines))
    sync(folder / _MANIFEST)
    _drop_stale_sums(folder)


def _listed(folder: Path, files: list[Path]) -> list[Path] | None:
    """The snapshot and the files of commands, unless the manifest is damaged."""
    manifest = folder / _MANIFEST
    lines = manifest.read_bytes().decode("latin-1").splitlines(keepends=True) if manifest.exists() else []
    found = [match for line in lines if (match := _LISTED.fullmatch(line))]
    live = [folder / match[1] for match in found if match[4] != "h"]
    unlisted = set(files) - {folder / match[1] for match in found}
    is_sound = (
        len(found) == len(lines)
        and set(live) <= set(files)
        and [path.suffix for path in live[:1]] == [".rdb"]
        and not any(path.suffix == ".aof" and path.stat().st_size for path in unlisted)
    )
    return live if is_sound else None


def _sound_snapshot(path: Path, sums: _Sums, server: Path) -> int:
    """A snapshot is of use only whole. It has a checksum of its own, but checking that means loading it."""
    if sums.length:
        return sums.length if _verified(path, sums) == sums.length else 0
    check = subprocess.run(["valkey-check-rdb", str(path)], executable=server, capture_output=True)
    end = re.search(rb"\[offset (\d+)\] \\o/ RDB looks OK", check.stdout)
    return int(end[1]) if end else 0


def _sound_commands(path: Path, sums: _Sums) -> int:
    verified = _verified(path, sums)
    if verified == sums.length == path.stat().st_size and _ends_whole(path):
        return verified
    # The service stores only text, so a zero byte is a hole that a power cut left.
    content = path.read_bytes().rstrip(b"\0")
    block_end = min(verified + _BLOCK, sums.length)
    is_overwritten = verified < sums.length and len(content) >= block_end
    end = (
        verified if is_overwritten else hole if (hole := content.find(b"\0", verified)) >= 0 else len(content)
    )
    return _last_boundary(content, max(0, content.rfind(_MULTI, 0, verified)), end)


def _ends_whole(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(_EXEC)))
        return file.read() in (b"", _EXEC)


def _last_boundary(content: bytes, start: int, end: int) -> int:
    """The end of the last whole command, outside a transaction, between a boundary at `start` and `end`."""
    boundary, at, in_transaction = start, start, False
    while count := _COUNT.match(content, at, end):
        at = count.end()
        for position in range(int(count[1])):
            if not (length := _LENGTH.match(content, at, end)):
                return boundary
            at = length.end() + int(length[1]) + 2
            if at > end or content[at - 2 : at] != b"\r\n":
                return boundary
            if position == 0:
                if not (command := content[length.end() : at - 2].upper()).isalpha():
                    return boundary
                in_transaction = command == b"MULTI" or (in_transaction and command != b"EXEC")
        if not in_transaction:
            boundary = at
    return boundary


def _verified(path: Path, sums: _Sums) -> int:
    """How many bytes come before the first block that does not match its checksum."""
    with path.open("rb") as file:
        for start, expected in zip(range(0, sums.length, _BLOCK), sums.blocks, strict=True):
            if zlib.crc32(file.read(min(_BLOCK, sums.length - start))) != expected:
                return start
    return sums.length


def _read_sums(path: Path) -> _Sums:
    """Checksums that are missing or damaged say nothing, and are made again."""
    try:
        content = _sums_path(path).read_bytes()
    except FileNotFoundError:
        content = b""
    if len(content) < 12 or zlib.crc32(content[4:]) != int.from_bytes(content[:4], "little"):
        return _Sums(0, [])
    length, *blocks = struct.unpack(f"<Q{(len(content) - 12) // 4}I", content[4:])
    return _Sums(length, blocks)


def _drop_stale_sums(folder: Path) -> None:
    for sums in folder.glob("*.sums"):
        if not sums.with_suffix("").exists():
            sums.unlink()


def _sums_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.sums")


def _files(folder: Path) -> list[Path]:
    return sorted(
        (path for path in folder.glob("appendonly.aof.*") if _FILE.fullmatch(path.name)), key=_sequence
    )


def _sequence(path: Path) -> int:
    return int(path.name.split(".")[2])
