"""Turn an archive into a `Tree`, with each file's bytes saved under their own hash."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from blake3 import blake3

from xpusdk.errors import XpusdkError
from xpusdk.fetcher import limits
from xpusdk.fetcher.decompress import decompressor
from xpusdk.fetcher.errors import BadArchiveError, OverLimitError
from xpusdk.fetcher.members import Member, tar_members, zip_members
from xpusdk.fetcher.stream import ArchiveStream
from xpusdk.sdk.tree import Entry, Tree


def unpack(stream: ArchiveStream, folder: Path) -> Tree:
    head = stream.head()
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        # A zip's index is at its end.
        stream.finish()
        members = zip_members(stream.path)
    else:
        members = tar_members(decompressor(head, stream))
    with closing(members):  # type: ignore[type-var]
        return _collect(members, folder)


def is_apple_double(path: str) -> bool:
    return "/._" in f"/{path}"


def _collect(members: Iterable[Member], folder: Path) -> Tree:
    tree = Tree()
    unpacked = name_bytes = 0
    for count, member in enumerate(members, 1):
        unpacked += member.size
        name_bytes += len(member.name) + len(member.target)
        for amount, limit, unit in (
            (max(count, len(tree.entries)), limits.MAX_MEMBERS, "members"),
            (unpacked, limits.MAX_UNPACKED_BYTES, "unpacked bytes"),
            (name_bytes, limits.MAX_NAME_BYTES_IN_ALL, "bytes of names"),
            (member.name.count("/"), limits.MAX_PATH_DEPTH, "nested folders"),
        ):
            if amount > limit:
                raise OverLimitError(f"it has more than the limit of {limit:,} {unit}")
        path = _inner_path(member.name)
        if not path or is_apple_double(path):
            continue
        entry = _entry(member, tree, folder)
        try:
            tree.put(path, entry)
        except XpusdkError as error:
            raise BadArchiveError(f"its member {error.what}") from None
    return tree


def _inner_path(name: str) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts or "\0" in name:
        raise BadArchiveError(f"its member `{name}` has a path that leaves the archive")
    return "/".join(parts)


def _entry(member: Member, tree: Tree, folder: Path) -> Entry:
    if member.kind == "hard link":
        entry = tree.entries.get(_inner_path(member.target))
        if entry is None or entry.kind == "folder":
            raise BadArchiveError(f"its hard link `{member.name}` leads to no earlier file")
        return entry
    if member.kind == "link" and (not member.target or "\0" in member.target):
        raise BadArchiveError(f"its link `{member.name}` has no usable target")
    if member.kind not in ("file", "executable"):
        return Entry(member.kind, member.target)
    digest = blake3()
    incoming = f"{folder}/incoming"
    with open(incoming, "wb") as file:
        for piece in member.data:
            digest.update(piece)
            file.write(piece)
        if file.tell() != member.size:
            raise BadArchiveError(f"it is cut short inside `{member.name}`")
    source = f"{folder}/{digest.hexdigest()}"
    os.replace(incoming, source)
    return Entry(member.kind, digest.hexdigest(), member.size, source)
