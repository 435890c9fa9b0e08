"""Read a wheel and verify it against its RECORD. Each member is inflated once, on threads."""

from __future__ import annotations

import csv
import hashlib
import os
import threading
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from blake3 import blake3
from isal import isal_zlib

from xpusdk.assembler.read import metadata
from xpusdk.assembler.read.directory import read_directory
from xpusdk.assembler.read.kept import KeptBinaries
from xpusdk.assembler.read.member import DEFLATED, Member, Span, inflated, threads
from xpusdk.assembler.read.wheel import MAX_TEXT_BYTES, Wheel, parse_name, with_normal_names
from xpusdk.elf.binary import Binary, read_binary
from xpusdk.elf.format import MAGIC
from xpusdk.elf.image import DamagedElfError
from xpusdk.errors import XpusdkError, explained_os_errors
from xpusdk.files import CHUNK
from xpusdk.sdk.install_paths import install_path

# Smaller members would only fight over the interpreter lock.
LARGE = CHUNK // 4
# Larger binaries are worth keeping in the store.
WORTH_KEEPING = 8 * CHUNK
# Larger ones are hashed on a thread of their own.
_HUGE = 32 * CHUNK
# Yields a member's bytes, and raises ValueError if they are damaged.
Inflate = Callable[[zipfile.ZipInfo], Iterable[bytes]]


class WheelReader:
    """An open wheel. All reads go through one descriptor, so a replaced file can't mix in."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.path = path
        self.name = parse_name(path)
        self.descriptor = file.fileno()
        self._status = os.fstat(self.descriptor)
        self.directory = read_directory(file, path)
        self.dist_info = _dist_info(path, self.directory.headers)

    def require_unchanged(self) -> None:
        """Fail if the file was written to since it was opened."""
        now, then = os.fstat(self.descriptor), self._status
        if (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
            raise XpusdkError("the wheel was written to while it was being read", where=self.path)

    def inflate(self, header: zipfile.ZipInfo) -> Iterator[bytes]:
        """Yield a member's bytes, in pieces."""
        return inflated(self.directory.spans[header.filename], header.compress_type)

    def info(self, name: str, limit: int = MAX_TEXT_BYTES) -> bytes | None:
        """A file of `.dist-info`, with nothing else read."""
        if (header := self.directory.headers.get(f"{self.dist_info}/{name}")) is None:
            return None
        try:
            if header.file_size > limit:
                raise ValueError(f"it is over the limit of {limit:,} bytes")
            return b"".join(_checked(header, self.inflate(header)))
        except ValueError as error:
            raise XpusdkError(f"{name} cannot be read", where=self.path, found=str(error)) from None

    def read(
        self, scratch: Path, inflate: Inflate | None = None, kept: KeptBinaries | None = None
    ) -> Wheel:
        """What an installer would refuse becomes the wheel's `faults`. Binaries go to `scratch`."""
        headers, rows = dict(self.directory.headers), self._record()
        for unlisted in ("RECORD", "RECORD.jws", "RECORD.p7s"):
            headers.pop(f"{self.dist_info}/{unlisted}", None)
            rows.pop(f"{self.dist_info}/{unlisted}", None)
        faults = [
            XpusdkError(f"RECORD lists {name}, which is not in the wheel")
            for name in rows
            if name not in headers and not name.endswith("/")
        ]
        members: dict[str, Member] = {}
        binaries: dict[str, Binary] = {}
        damaged: dict[str, XpusdkError] = {}
        cancelled = threading.Event()

        def scan(header: zipfile.ZipInfo) -> None:
            name, spool = header.filename, f"{scratch}/{header.header_offset}"
            try:
                chunks = _checked(header, (inflate or self.inflate)(header), cancelled)
                stream = None
                if kept and header.file_size >= WORTH_KEEPING and header.compress_type == DEFLATED:
                    stream = _fingerprint(self.directory.spans[name])
                    hashes, is_elf = _scan_once(kept, header, stream, chunks, rows.get(name), spool)
                else:
                    hashes, is_elf = _scan(chunks, rows.get(name), spool, header.file_size > _HUGE)
                faults.extend(_disagreements(name, header.file_size, hashes, rows.get(name)))
                members[name] = Member(
                    packed=self.directory.spans[name],
                    method=header.compress_type,
                    crc=header.CRC,
                    size=header.file_size,
                    sha256=hashes["sha256"].hex(),
                    executable=bool(header.external_attr >> 16 & 0o111),
                    stream=stream,
                )
                if is_elf and (binary := read_binary(spool, name)):
                    binaries[install_path(name)] = binary
            except ValueError as error:
                faults.append(XpusdkError(f"{name} is damaged", found=str(error)))
            except DamagedElfError as error:
                damaged[install_path(name)] = error

        by_size = sorted(headers.values(), key=lambda header: -header.file_size)
        large = [header for header in by_size if header.file_size > LARGE]
        with explained_os_errors(scratch), ThreadPoolExecutor(threads()) as pool:
            try:
                scans = pool.map(scan, large)
                for header in by_size[len(large) :]:
                    scan(header)
                list(scans)
            finally:
                cancelled.set()
        self.require_unchanged()
        wheel = Wheel(
            path=self.path,
            name=self.name,
            dist_info=self.dist_info,
            members=dict(sorted(members.items())),
            binaries=dict(sorted(binaries.items())),
            damaged_binaries=dict(sorted(damaged.items())),
        )
        return replace(
            wheel, faults=(*sorted(faults, key=str), *metadata.installer_objections(wheel))
        )

    def _record(self) -> dict[str, metadata.Row]:
        try:
            return metadata.parse_record(self.info("RECORD") or b"")
        except (ValueError, csv.Error) as error:
            raise XpusdkError("RECORD cannot be read", where=self.path, found=str(error)) from None


@contextmanager
def open_wheel(path: Path) -> Iterator[WheelReader]:
    """Yield a reader, and close its file afterwards."""
    with path.open("rb") as file:
        yield WheelReader(path, file)


def read_whole(reader: WheelReader, scratch: Path, kept: KeptBinaries | None = None) -> Wheel:
    """Return the wheel, under its normal name. It fails on what an installer or PyPI refuses."""
    wheel = reader.read(scratch, kept=kept)
    if wheel.faults:
        raise XpusdkError("the wheel is damaged", where=wheel.path, problems=wheel.faults)
    if missing := list(metadata.missing_licences(wheel)):
        raise XpusdkError("the wheel is incomplete", where=wheel.path, problems=missing)
    return with_normal_names(wheel)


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


def _checked(
    header: zipfile.ZipInfo, chunks: Iterable[bytes], cancelled: threading.Event | None = None
) -> Iterator[bytes]:
    size = crc = 0
    for chunk in filter(None, chunks):
        if cancelled and cancelled.is_set():
            raise CancelledError
        size, crc = size + len(chunk), isal_zlib.crc32(chunk, crc)
        if size > header.file_size:
            break
        yield chunk
    if (size, crc) != (header.file_size, header.CRC):
        raise ValueError("its size or CRC differs from the one in the ZIP directory")


def _fingerprint(span: Span) -> str:
    digest = blake3()
    for chunk in span.chunks():
        digest.update(chunk)
    return digest.hexdigest()


def _scan_once(
    kept: KeptBinaries,
    header: zipfile.ZipInfo,
    stream: str,
    chunks: Iterable[bytes],
    row: metadata.Row | None,
    spool: str,
) -> tuple[dict[str, bytes], bool]:
    """As `_scan`, but a stream that has been inflated before gives the same again."""
    if row and row.algorithm == "sha256" and (sha256 := kept.take(header, stream, spool)):
        return {"sha256": bytes.fromhex(sha256)}, True
    hashes, is_elf = _scan(chunks, row, spool, header.file_size > _HUGE)
    if is_elf:
        kept.keep(header, stream, spool, hashes["sha256"].hex())
    return hashes, is_elf


def _scan(
    chunks: Iterable[bytes], row: metadata.Row | None, spool: str, is_huge: bool
) -> tuple[dict[str, bytes], bool]:
    """A member's hashes, and whether it is ELF, in which case it is now in `spool`."""
    named = {row.algorithm} if row and row.algorithm in metadata.STRONG_HASHES else set()
    digests = {algorithm: hashlib.new(algorithm) for algorithm in {"sha256", *named}}

    def update(chunk: bytes) -> None:
        for digest in digests.values():
            digest.update(chunk)

    with ExitStack() as stack:
        hasher = stack.enter_context(ThreadPoolExecutor(1)) if is_huge else None
        file, hashing = None, []
        for number, chunk in enumerate(chunks):
            if number == 0 and chunk.startswith(MAGIC):
                file = stack.enter_context(open(spool, "wb"))
            if hasher:
                hashing.append(hasher.submit(update, chunk))
                if len(hashing) > 4:
                    hashing.pop(0).result()
            else:
                update(chunk)
            if file:
                file.write(chunk)
    return {algorithm: digest.digest() for algorithm, digest in digests.items()}, file is not None


def _disagreements(
    member: str, size: int, hashes: Mapping[str, bytes], row: metadata.Row | None
) -> Iterator[XpusdkError]:
    if row is None:
        yield XpusdkError(f"{member} is not listed in RECORD")
    elif row.algorithm not in hashes:
        yield XpusdkError(f"RECORD has no sha256 or stronger hash for {member}")
    elif row.digest != (found := metadata.encoded(hashes[row.algorithm])):
        yield XpusdkError(
            f"{member} does not have the hash in RECORD", expected=row.digest, found=found
        )
    elif row.size not in ("", str(size)):
        yield XpusdkError(
            f"{member} does not have the size in RECORD", expected=row.size, found=str(size)
        )
