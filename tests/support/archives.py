"""Tiny archives, and a lockfile that copies all of one."""

import gzip
import hashlib
import io
import os
import random
import stat
import tarfile
from pathlib import Path

import xpusdk

URL = "https://sdk.example.com/1/sdk.tar.gz"
IN_MIRROR = Path("mirror/sdk.example.com/1/sdk.tar.gz")
RECIPE = """\
lock-version = 1
default-distro = "linux"

[distros]
linux = {{ arch = "x86_64" }}

[components.sdk]
version = "1"
url = "{url}"

[[steps]]
component = "sdk"
copy = {{ "include/*" = "include" }}
"""


def entry(name, data=b"", kind=tarfile.REGTYPE, **fields):
    header = tarfile.TarInfo(name)
    header.type, header.size = kind, len(data)
    for field, value in fields.items():
        setattr(header, field, value)
    return header, data


def link(name, target):
    return entry(name, kind=tarfile.SYMTYPE, linkname=target)


def tar(*entries, **options):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", **options) as archive:
        for header, data in entries:
            archive.addfile(header, io.BytesIO(data))
    return buffer.getvalue()


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def sdk_archive(content=b"int a;\n"):
    return gzip.compress(tar(entry("sdk/include/a.h", content)), 1, mtime=0)


def offer(data, url=URL):
    """Write the recipe, and put `data` in the mirror under its URL."""
    Path("sdk.lock.toml").write_text(RECIPE.format(url=url))
    IN_MIRROR.parent.mkdir(parents=True, exist_ok=True)
    IN_MIRROR.write_bytes(data)


def pin(data):
    """Pin `data`, and leave the test's store empty."""
    offer(data)
    result = xpusdk.lock(xpusdk.Settings(store="store-for-locking", mirrors=["mirror"]))
    assert result.error is None, result.error
    return result.pinned[0]


def snapshot(folder, *tops):
    """Each path's kind and content, read with no code of xpusdk."""
    found = {}
    for top in tops or ["."]:
        for parent, folders, files in os.walk(Path(folder, top)):
            for path in (Path(parent, name) for name in folders + files):
                mode, name = path.lstat().st_mode, str(path.relative_to(folder))
                if stat.S_ISLNK(mode):
                    found[name] = "link", os.readlink(path)
                elif stat.S_ISDIR(mode):
                    found[name] = "folder", ""
                else:
                    kind = "executable" if mode & 0o100 else "file"
                    found[name] = kind, hashlib.sha256(path.read_bytes()).hexdigest()
    return found
