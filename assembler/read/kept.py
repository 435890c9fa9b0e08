"""The large binaries of earlier inputs, inflated. Most recur in a project's next wheel."""

from __future__ import annotations

import hashlib
import os
import zipfile
from contextlib import suppress
from pathlib import Path

from isal import isal_zlib

from xpusdk.files import chunks_of, read_sealed, write_sealed
from xpusdk.text import raw


class KeptBinaries:
    """Each file is named by the fingerprint of its compressed stream.

    A member's name has one note, so a rebuilt library takes the place of its earlier build.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def take(self, header: zipfile.ZipInfo, stream: str, spool: str) -> str | None:
        """Link the member's file to `spool` and return its SHA-256, if it is kept and sound."""
        note = read_sealed(self._note(header))
        if not note or note["member"] != [stream, header.file_size, header.CRC]:
            return None
        try:
            os.link(self._folder / stream, spool)
        except OSError:
            return None
        if _size_and_crc(spool) == (header.file_size, header.CRC):
            return str(note["sha256"])
        os.unlink(spool)
        return None

    def keep(self, header: zipfile.ZipInfo, stream: str, spool: str, sha256: str) -> None:
        """Keep the file that the stream has just given, where the store allows it."""
        place, member = self._note(header), [stream, header.file_size, header.CRC]
        with suppress(OSError):
            if earlier := read_sealed(place):
                (self._folder / Path(earlier["member"][0]).name).unlink(missing_ok=True)
            write_sealed(place, {"member": member, "sha256": sha256})
            (self._folder / stream).unlink(missing_ok=True)
            os.link(spool, self._folder / stream)

    def _note(self, header: zipfile.ZipInfo) -> Path:
        return self._folder / f"{hashlib.sha256(raw(header.filename)).hexdigest()}.json"


def _size_and_crc(path: str) -> tuple[int, int]:
    size = crc = 0
    for chunk in chunks_of(path):
        size, crc = size + len(chunk), isal_zlib.crc32(chunk, crc)
    return size, crc
