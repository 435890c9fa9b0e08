"""File operations that must stay right when a process is killed or a disk is damaged."""

from __future__ import annotations

import errno
import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from blake3 import blake3

CHUNK = 1 << 20
_FICLONE = 0x40049409
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)

AnyPath = str | bytes | Path


def chunks_of(path: AnyPath) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(CHUNK):
            yield chunk


def sha256_of(path: AnyPath) -> str:
    digest = hashlib.sha256()
    for chunk in chunks_of(path):
        digest.update(chunk)
    return digest.hexdigest()


def fingerprint_of(path: AnyPath) -> str:
    """What identifies a file inside xpusdk: BLAKE3, up to ten times faster than SHA-256."""
    digest = blake3()
    for chunk in chunks_of(path):
        digest.update(chunk)
    return digest.hexdigest()


def signature(status: os.stat_result) -> list[int]:
    """Changes whenever the file does: no program can set ctime back."""
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write to, which becomes `path` if the block succeeds."""
    draft = path.with_name(f".xpusdk-{os.urandom(6).hex()}.tmp")
    try:
        yield draft
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_sealed(path: Path, value: object) -> None:
    """Write JSON after its own hash, so that damage shows."""
    body = json.dumps(value, separators=(",", ":")).encode()
    with replacing(path) as draft:
        draft.write_bytes(hashlib.sha256(body).hexdigest().encode() + b"\n" + body)


def read_sealed(path: Path) -> Any:
    """What `write_sealed` wrote, or None if it is missing or damaged."""
    try:
        seal, _, body = path.read_bytes().partition(b"\n")
    except (FileNotFoundError, NotADirectoryError):
        return None
    return json.loads(body) if seal == hashlib.sha256(body).hexdigest().encode() else None


def copy_range(source: int, offset: int, size: int, target: int) -> None:
    """Append part of one open file to another, inside the kernel."""
    end = offset + size
    while offset < end:
        sent = os.sendfile(target, source, offset, end - offset)
        if not sent:
            raise OSError(errno.EIO, "a file got shorter while it was being copied")
        offset += sent


def clone(source: AnyPath, target: AnyPath, mode: int = 0o666) -> None:
    """Make `target` a reflink of `source` where the file system can, else a copy."""
    with (
        open(source, "rb", buffering=0) as old,
        open(target, "xb", buffering=0, opener=partial(os.open, mode=mode)) as new,
    ):
        try:
            fcntl.ioctl(new, _FICLONE, old.fileno())
        except OSError:
            copy_range(old.fileno(), 0, os.fstat(old.fileno()).st_size, new.fileno())


@contextmanager
def flocked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """Lock `path`, and yield whether its file system has locks at all.

    Without `wait`, a lock that is taken raises BlockingIOError.
    """
    # NFS wants a writable file; another user's lock file on a local disk locks read-only too.
    writable = os.access(path, os.W_OK) or not path.exists()
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT if writable else os.O_RDONLY, 0o666)
    try:
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        try:
            fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)
            supported = True
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            supported = False
        yield supported
    finally:
        os.close(descriptor)
