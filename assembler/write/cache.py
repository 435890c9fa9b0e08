"""Patch and compress files in the background. Those that later wheels will have too are kept."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import threading
from collections.abc import Callable, Set
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from posixpath import basename
from typing import Any, NamedTuple

from blake3 import blake3

from xpusdk.assembler.generate.sbom import tool_versions
from xpusdk.assembler.inventory import File, Inventory
from xpusdk.assembler.read.member import (
    DEFLATED,
    LEVEL,
    MEMORY_LEVEL,
    Member,
    Reused,
    Span,
    deflate_bytes,
    deflate_file,
)
from xpusdk.assembler.read.reader import WORTH_KEEPING
from xpusdk.assembler.write.splicing import reusable_parts
from xpusdk.elf.patchelf import patch_file
from xpusdk.errors import XpusdkError, explained_os_errors
from xpusdk.files import (
    CHUNK,
    chunks_of,
    fingerprint_of,
    read_sealed,
    share,
    write_sealed,
)
from xpusdk.sdk.tree import Entry

# One keeps the cores busy while the other waits for patchelf or the disk.
_JOBS_AT_ONCE = 2


class DamagedSourceError(XpusdkError):
    """A file of the SDK does not have the hash that it was stored under."""


class _Job(NamedTuple):
    """Work that has been started."""

    future: Future[Any]
    cancelled: threading.Event


class Packer:
    """Turns the files of a blueprint into members. Only the thread that made it may call it."""

    def __init__(self, cache: Path, scratch: Path) -> None:
        """Both folders are on one file system."""
        self._cache = cache
        self._scratch = scratch
        self._numbers = itertools.count()
        self._pool = ThreadPoolExecutor(_JOBS_AT_ONCE)
        self._jobs: dict[str, _Job] = {}
        self._small: dict[str, Member] = {}

    def close(self) -> None:
        """Give up all work, and wait for the threads."""
        self.start({})
        self._pool.shutdown()

    def start(self, files: Inventory) -> None:
        """Work on these files, largest first, and give up any others that are under way."""
        work: dict[str, Callable[[threading.Event], object]] = {}
        sdk_names = {basename(path) for path, file in files.items() if file.role != "own"}
        for path, file in sorted(files.items(), key=lambda item: -size_of(item[1])):
            if _takes_long(file):
                pack = self._pack if _will_come_again(file, sdk_names) else self._deflated
                work[_key(file)] = partial(pack, path, file)
        for path, file in files.items():
            if file.origin and file.binary and file.role != "stub" and not _is_pristine(file):
                work[file.origin.value] = partial(self._hash, path, file.origin)
        for key, job in list(self._jobs.items()):
            if job.future.exception() if job.future.done() else key not in work:
                self._jobs.pop(key).cancelled.set()
                job.future.cancel()
        for key in (key for key in work if key not in self._jobs):
            cancelled = threading.Event()
            self._jobs[key] = _Job(self._pool.submit(work[key], cancelled), cancelled)

    def member(self, path: str, file: File) -> Member:
        """Return the file, patched and compressed. It must have been given to `start`."""
        source = file.source
        if isinstance(source, bytes):
            return deflate_bytes(source)._replace(executable=True)
        if _takes_long(file):
            member: Member = self._result(_key(file))
        elif isinstance(source, Entry):
            member = self._small_file(path, source)
        else:
            member = source
        is_executable = (
            source.kind == "executable" if isinstance(source, Entry) else source.executable
        )
        return member._replace(executable=is_executable)

    def original_sha256(self, file: File, member: Member) -> str | None:
        """Of the SDK's file, before any patch or strip."""
        if file.origin is None or file.role == "stub":
            return None
        return member.sha256 if _is_pristine(file) else str(self._result(file.origin.value))

    def _result(self, key: str) -> Any:
        with explained_os_errors(self._scratch):
            return self._jobs[key].future.result()

    def _small_file(self, path: str, entry: Entry) -> Member:
        if entry.value not in self._small:
            data = Path(entry.source).read_bytes()
            _require_unchanged(entry, path, blake3(data).hexdigest())
            self._small[entry.value] = deflate_bytes(data)
        return self._small[entry.value]

    def _hash(self, path: str, entry: Entry, cancelled: threading.Event) -> str:
        known = read_sealed(self._cache / f"{entry.value}.sha256")
        return str(known or self._verified_sha256(path, entry))

    def _verified_sha256(self, path: str, entry: Entry) -> str:
        sha256, fingerprint = hashlib.sha256(), blake3()
        for chunk in chunks_of(entry.source):
            sha256.update(chunk)
            fingerprint.update(chunk)
        _require_unchanged(entry, path, fingerprint.hexdigest())
        self._note(self._cache / f"{entry.value}.sha256", sha256.hexdigest())
        return sha256.hexdigest()

    def _pack(self, path: str, file: File, cancelled: threading.Event) -> Member:
        kept = self._cache / _key(file)
        facts = read_sealed(kept.with_suffix(".json"))
        if facts and os.access(kept, os.R_OK) and fingerprint_of(kept) == facts["fingerprint"]:
            span = Span(kept, offset=0, size=kept.stat().st_size)
            return Member(packed=span, method=DEFLATED, **facts["member"])
        if isinstance(entry := file.source, Entry) and file.patch:
            self._verified_sha256(path, entry)
        elif isinstance(entry, Entry):
            _require_unchanged(entry, path, fingerprint_of(entry.source))
        member = self._deflated(path, file, cancelled)
        if isinstance(entry, Entry) and not file.patch:
            self._note(self._cache / f"{entry.value}.sha256", member.sha256)
        return self._keep(member, kept)

    def _deflated(self, path: str, file: File, cancelled: threading.Event) -> Member:
        if isinstance(file.source, Entry):
            source = file.source.source
        else:
            assert file.binary is not None
            source = file.binary.symbols.path
        patched, packed = (self._scratch / str(next(self._numbers)) for _ in range(2))
        try:
            if not (file.patch and file.binary):
                return deflate_file(source, packed, cancelled)
            patch_file(source, patched, file.binary, file.patch, path)
            return deflate_file(patched, packed, cancelled, _reusable(file, source, patched))
        finally:
            patched.unlink(missing_ok=True)

    def _keep(self, member: Member, kept: Path) -> Member:
        span = member.packed
        assert isinstance(span, Span)
        assert isinstance(span.file, Path)
        facts = {"crc": member.crc, "size": member.size, "sha256": member.sha256}
        fingerprint = fingerprint_of(span.file)
        share(span.file, self._cache)
        try:
            os.replace(span.file, kept)
        except PermissionError:
            return member
        self._note(kept.with_suffix(".json"), {"fingerprint": fingerprint, "member": facts})
        return member._replace(packed=span._replace(file=kept))

    def _note(self, file: Path, value: object) -> None:
        with suppress(PermissionError):
            write_sealed(file, value)
            share(file, self._cache)


def size_of(file: File) -> int:
    """Return the file's size before any patch."""
    return len(file.source) if isinstance(file.source, bytes) else file.source.size


def _is_pristine(file: File) -> bool:
    return isinstance(file.source, Entry) and not file.patch


def _will_come_again(file: File, sdk_names: Set[str]) -> bool:
    """A large library that does not link the SDK is mostly another maker's, and is not rebuilt."""
    if isinstance(file.source, Entry):
        return True
    needed = file.result.needed if file.result else ()
    return size_of(file) >= WORTH_KEEPING and sdk_names.isdisjoint(needed)


def _reusable(file: File, unpatched: str, patched: Path) -> list[Reused]:
    member = file.source
    if not (isinstance(member, Member) and member.stream and isinstance(member.packed, Span)):
        return []
    return reusable_parts(member.packed, unpatched, patched)


def _takes_long(file: File) -> bool:
    return bool(file.patch) or (isinstance(file.source, Entry) and file.source.size >= CHUNK)


def _key(file: File) -> str:
    source = file.source
    assert not isinstance(source, bytes)
    # The result may hold parts of the input's stream.
    content = source.value if isinstance(source, Entry) else source.stream or source.sha256
    facts = [content, file.patch, LEVEL, MEMORY_LEVEL, tool_versions()]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def _require_unchanged(entry: Entry, label: str, fingerprint: str) -> None:
    if fingerprint != entry.value:
        raise DamagedSourceError(f"{label} changed after it was unpacked", where=entry.source)
