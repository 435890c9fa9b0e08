"""Make an sdist hold the lockfile, and none of the SDK."""

from __future__ import annotations

import copy
import gzip
import io
import tarfile
from pathlib import Path

from xpusdk.backend.inner import FOLDER
from xpusdk.files import replacing
from xpusdk.lockfile.model import FILE_NAME


def add_lockfile(sdist: Path, lockfile: Path) -> None:
    """At the top, even if the project has it in a folder above."""
    with (
        replacing(sdist) as draft,
        tarfile.open(sdist) as old,
        draft.open("wb") as file,
        gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w", format=tarfile.PAX_FORMAT) as new,
    ):
        for member in old:
            top, _, inner = member.name.partition("/")
            if inner.partition("/")[0] not in (FILE_NAME, FOLDER):
                new.addfile(member, old.extractfile(member) if member.isfile() else None)
            if inner == "PKG-INFO":
                # With that file's time and owner, so that the sdist is as reproducible as before.
                header, data = copy.copy(member), lockfile.read_bytes()
                header.name, header.size, header.pax_headers = f"{top}/{FILE_NAME}", len(data), {}
                new.addfile(header, io.BytesIO(data))
