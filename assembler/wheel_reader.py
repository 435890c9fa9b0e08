"""Read a wheel and verify it against its RECORD. Each member is inflated once, on threads."""

from __future__ import annotations

import csv
import hashlib
import os
import struct
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from isal import isal_zlib
from packaging.utils import parse_wheel_filename

from xpusdk.assembler import record
from xpusdk.assembler.deflate import threads
from xpusdk.assembler.member import DEFLATED, STORED, Member, Span, inflated
from xpusdk.assembler.wheel import MAX_TEXT_BYTES, Spooled, Wheel, WheelName, install_path
from xpusdk.elf.binary import read_binary
from xpusdk.elf.format import MAGIC
from xpusdk.errors import XpusdkError, raise_together
from xpusdk.files import CHUNK

MAX_INFLATED_BYTES = 64 << 30
# Yields a member's bytes, and raises ValueError if they are damaged.
Inflate = Callable[[zipfile.ZipInfo], Iterable[bytes]]


def read_wheel(path: Path, scratch: Path, inflate: Inflate | None = None) -> Wheel:
    """Disagreements with RECORD become the wheel's `faults`. ELF members go to `scratch`."""
    name = parse_name(path)
    headers = _headers(path)
    dist_info = _dist_info(path, headers)
    spans = _spans(path, headers)

    def own_inflate(header: zipfile.ZipInfo) -> Iterator[bytes]:
        return inflated(spans[header.filename], header.compress_type)

    rows = _record(path, headers[f"{dist_info}/RECORD"], own_inflate)
    for unlisted in ("RECORD", "RECORD.jws", "RECORD.p7s"):
        headers.pop(f"{dist_info}/{unlisted}", None)
        rows.pop(f"{dist_info}/{unlisted}", None)
    faults = [
        XpusdkError(f"RECORD lists {member}, which is not in the wheel")
        for member in rows
        if member not in headers and not member.endswith("/")
    ]
    spools = {member: scratch / str(number) for number, member in enumerate(headers)}
    members = {}

    def scan(member: str) -> None:
        header, row = headers[member], rows.get(member)
        try:
            hashes = _scan(header, (inflate or own_inflate)(header), row, spools[member])
        except ValueError as error:
            faults.append(XpusdkError(f"{member} is damaged", found=str(error)))
            spools[member].unlink(missing_ok=True)
            return
        faults.extend(_disagreements(member, header.file_size, hashes, row))
        members[member] = Member(
            *(spans[member], header.compress_type, header.CRC, header.file_size),
            *(hashes["sha256"].hex(), bool(header.external_attr >> 16 & 0o111)),
        )

    by_size = sorted(headers, key=lambda member: -headers[member].file_size)
    large = [member for member in by_size if headers[member].file_size > CHUNK // 4]
    with ThreadPoolExecutor(threads()) as pool:
        scans = pool.map(scan, large)
        # Small members would only fight over the interpreter lock.
        for member in by_size[len(large) :]:
            scan(member)
        list(scans)
    binaries, notes = _binaries(spools, set(os.listdir(scratch)))
    faults.sort(key=str)
    return Wheel(path, name, dist_info, dict(sorted(members.items())), binaries, (*faults,), notes)


def parse_name(path: Path) -> WheelName:
    try:
        parse_wheel_filename(path.name)
    except ValueError:
        raise XpusdkError(
            "this is not the name of a wheel",
            where=path,
            expected="name-version-python-abi-platform.whl",
        ) from None
    project, version, *build, python, abi, platform = path.stem.split("-")
    return WheelName(project, version, tuple(build), python, abi, platform)


def _headers(path: Path) -> dict[str, zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(path) as archive:
            headers = [item for item in archive.infolist() if not item.filename.endswith("/")]
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise XpusdkError(
            "the wheel is not a whole ZIP file", where=path, found=str(error)
        ) from None
    if sum(header.file_size for header in headers) > MAX_INFLATED_BYTES:
        raise XpusdkError(
            f"the wheel is over the limit of {MAX_INFLATED_BYTES:,} bytes", where=path
        )
    problems = []
    for header in headers:
        name = header.orig_filename
        if {"", ".", ".."} & set(name.split("/")) or "\\" in name or "\0" in name:
            problems.append(f"the member {name} does not have a plain relative path")
        if header.compress_type not in (STORED, DEFLATED) or header.flag_bits & 1:
            problems.append(f"{name} is encrypted, or neither stored nor deflated")
    places = Counter(install_path(header.filename) for header in headers)
    problems += [f"{place} is in the wheel {n} times" for place, n in places.items() if n > 1]
    raise_together("the wheel is malformed", [XpusdkError(text, where=path) for text in problems])
    return {header.filename: header for header in headers}


def _dist_info(path: Path, names: Mapping[str, object]) -> str:
    tops = {name.partition("/")[0] for name in names}
    folders = sorted(top for top in tops if top.endswith(".dist-info"))
    if len(folders) != 1:
        raise XpusdkError(
            "a wheel must have one .dist-info folder",
            where=path,
            found=", ".join(folders) or "none",
        )
    for required in ("METADATA", "WHEEL", "RECORD"):
        if f"{folders[0]}/{required}" not in names:
            raise XpusdkError(f"the wheel has no {folders[0]}/{required}", where=path)
    return folders[0]


def _spans(path: Path, headers: Mapping[str, zipfile.ZipInfo]) -> dict[str, Span]:
    spans = {}
    with path.open("rb", buffering=0) as file:
        for name, header in headers.items():
            local = os.pread(file.fileno(), 30, max(header.header_offset, 0))
            if len(local) < 30 or not local.startswith(b"PK\3\4"):
                raise XpusdkError(f"the ZIP header of {name} is damaged", where=path)
            start = header.header_offset + 30 + sum(struct.unpack("<2H", local[26:]))
            spans[name] = Span(path, start, header.compress_size)
    return spans


def _record(path: Path, header: zipfile.ZipInfo, inflate: Inflate) -> dict[str, record.Row]:
    try:
        if header.file_size > MAX_TEXT_BYTES:
            raise ValueError(f"it is over the limit of {MAX_TEXT_BYTES:,} bytes")
        return record.parse_record(b"".join(_checked(header, inflate(header))))
    except (ValueError, csv.Error) as error:
        raise XpusdkError("RECORD cannot be read", where=path, found=str(error)) from None


def _checked(header: zipfile.ZipInfo, chunks: Iterable[bytes]) -> Iterator[bytes]:
    size = crc = 0
    for chunk in filter(None, chunks):
        size, crc = size + len(chunk), isal_zlib.crc32(chunk, crc)
        if size > header.file_size:
            break
        yield chunk
    if (size, crc) != (header.file_size, header.CRC):
        raise ValueError("its size or CRC is not the one in the ZIP directory")


def _scan(
    header: zipfile.ZipInfo, chunks: Iterable[bytes], row: record.Row | None, spool: Path
) -> dict[str, bytes]:
    named = {row.algorithm} if row and row.algorithm in record.STRONG_HASHES else set()
    digests = {algorithm: hashlib.new(algorithm) for algorithm in {"sha256", *named}}
    with ExitStack() as stack:
        sinks: list[Callable[[bytes], object]] = [digest.update for digest in digests.values()]
        for number, chunk in enumerate(_checked(header, chunks)):
            if number == 0 and chunk.startswith(MAGIC):
                sinks.append(stack.enter_context(spool.open("wb")).write)
            for sink in sinks:
                sink(chunk)
    return {algorithm: digest.digest() for algorithm, digest in digests.items()}


def _disagreements(
    member: str, size: int, hashes: Mapping[str, bytes], row: record.Row | None
) -> Iterator[XpusdkError]:
    if row is None:
        yield XpusdkError(f"{member} is not listed in RECORD")
    elif row.algorithm not in hashes:
        yield XpusdkError(f"RECORD has no sha256 or stronger hash for {member}")
    elif row.digest != (found := record.encoded(hashes[row.algorithm])):
        yield XpusdkError(
            f"{member} does not have the hash in RECORD", expected=row.digest, found=found
        )
    elif row.size not in ("", str(size)):
        yield XpusdkError(
            f"{member} does not have the size in RECORD", expected=row.size, found=str(size)
        )


def _binaries(
    spools: Mapping[str, Path], written: set[str]
) -> tuple[dict[str, Spooled], tuple[str, ...]]:
    binaries, notes = {}, []
    for member, file in sorted(spools.items()):
        try:
            if file.name in written and (binary := read_binary(str(file), member)):
                binaries[install_path(member)] = Spooled(file, binary)
        except XpusdkError as error:
            notes.append(f"{error.what} ({error.found}), and is treated as data")
    return binaries, tuple(notes)
