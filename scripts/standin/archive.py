"""Pack files as a vendor would."""

from __future__ import annotations

import gzip
import io
import tarfile
from pathlib import Path
from typing import NamedTuple


class Link(NamedTuple):
    target: str


Files = dict[str, bytes | str | Link]


def write_archive(path: Path, top: str, files: Files) -> None:
    """ELF files and scripts are executable. The same files always give the same bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        path.open("wb") as file,
        gzip.GzipFile("", "wb", 6, file, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive,
    ):
        for name, content in files.items():
            header = tarfile.TarInfo(f"{top}/{name}")
            header.mtime = 1_700_000_000
            if isinstance(content, Link):
                header.type, header.linkname = tarfile.SYMTYPE, content.target
                archive.addfile(header)
                continue
            data = content.encode() if isinstance(content, str) else content
            header.size = len(data)
            header.mode = 0o755 if data.startswith((b"\x7fELF", b"#!")) else 0o644
            archive.addfile(header, io.BytesIO(data))


def read_archive(path: Path) -> tuple[str, Files]:
    """The top folder and the files, as `write_archive` takes them."""
    files: Files = {}
    with tarfile.open(path) as archive:
        for member in archive:
            top, _, name = member.name.partition("/")
            files[name] = (
                Link(member.linkname) if member.issym() else archive.extractfile(member).read()
            )
    return top, files
