"""Patch and compress files. The SDK's are kept, so the other wheels of a matrix only copy them."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
from pathlib import Path

from xpusdk.assembler.deflate import LEVEL, deflate_bytes, deflate_file
from xpusdk.assembler.linking import Patch
from xpusdk.assembler.member import DEFLATED, Member, Span
from xpusdk.assembler.patchelf import patch_file
from xpusdk.assembler.tools import tool_versions
from xpusdk.elf.binary import Binary
from xpusdk.errors import XpusdkError
from xpusdk.files import CHUNK, fingerprint_of, read_sealed, sha256_of, write_sealed
from xpusdk.sdk.tree import Entry


class DamagedSourceError(XpusdkError):
    """A file of the SDK does not have the hash that it was stored under."""


class Packer:
    def __init__(self, cache: Path, scratch: Path) -> None:
        """Both folders are on one file system."""
        self._cache = cache
        self._scratch = scratch
        self._numbers = itertools.count()
        self._verified: dict[str, Member] = {}

    def scratch_path(self) -> Path:
        return self._scratch / str(next(self._numbers))

    def patched(self, source: str | Path, binary: Binary, patch: Patch, label: str) -> Member:
        result = self.scratch_path()
        patch_file(source, result, binary, patch, label)
        member = deflate_file(result, self.scratch_path())
        result.unlink()
        return member

    def sdk_file(
        self, entry: Entry, label: str, change: tuple[Binary, Patch] | None = None
    ) -> Member:
        if change is None and entry.size < CHUNK:
            member = deflate_bytes(Path(entry.source).read_bytes())
            _require_unchanged(entry, label)
        else:
            facts = [entry.value, change and change[1], LEVEL, tool_versions()]
            key = hashlib.sha256(json.dumps(facts).encode()).hexdigest()
            if key not in self._verified:
                self._verified[key] = self._cached(key) or self._keep(key, entry, label, change)
            member = self._verified[key]
        return member._replace(executable=entry.kind == "executable")

    def sha256(self, entry: Entry, label: str) -> str:
        if known := read_sealed(self._sha256_note(entry)):
            return str(known)
        sha256 = sha256_of(entry.source)
        _require_unchanged(entry, label)
        write_sealed(self._sha256_note(entry), sha256)
        return sha256

    def _sha256_note(self, entry: Entry) -> Path:
        return self._cache / f"{entry.value}.sha256"

    def _cached(self, key: str) -> Member | None:
        file = self._cache / key
        if (facts := read_sealed(file.with_suffix(".json"))) is None or not file.exists():
            return None
        fingerprint, *rest = facts
        if fingerprint_of(file) != fingerprint:
            return None
        return Member(Span(file, 0, file.stat().st_size), DEFLATED, *rest)

    def _keep(
        self, key: str, entry: Entry, label: str, change: tuple[Binary, Patch] | None
    ) -> Member:
        _require_unchanged(entry, label)
        if change:
            member = self.patched(entry.source, *change, label)
        else:
            member = deflate_file(entry.source, self.scratch_path())
            write_sealed(self._sha256_note(entry), member.sha256)
        assert isinstance(member.packed, Span)
        facts = [fingerprint_of(member.packed.path), member.crc, member.size, member.sha256]
        file = self._cache / key
        os.replace(member.packed.path, file)
        write_sealed(file.with_suffix(".json"), facts)
        return member._replace(packed=member.packed._replace(path=file))


def _require_unchanged(entry: Entry, label: str) -> None:
    if fingerprint_of(entry.source) != entry.value:
        raise DamagedSourceError(f"{label} changed after it was unpacked", where=entry.source)
