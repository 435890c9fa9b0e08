"""The SDK's libraries that a wheel holds already, and whether they are this SDK's."""

from __future__ import annotations

from functools import lru_cache
from posixpath import basename
from typing import Literal, NamedTuple

from xpusdk.assembler.vendoring import identity, library_named, vendored_libraries
from xpusdk.assembler.wheel import Wheel
from xpusdk.elf.binary import code_hash, library_stem
from xpusdk.files import fingerprint_of
from xpusdk.sdk.resolved import Library, ResolvedSdk


class Copy(NamedTuple):
    library: Library
    # A forwarder has no code.
    code: Literal["same", "other", "none"]


def find_copies(wheel: Wheel, sdk: ResolvedSdk) -> dict[str, Copy]:
    """By install path.

    SDKs bundle common libraries, and wheels have their own. So other code under a name that the
    lockfile has no use for is the wheel's own, unless it lies unused beside another SDK.
    """
    alike = _namesakes(wheel, sdk)
    declared = {identity(each.library) for each in vendored_libraries(sdk)}
    other = {path for path, copy in alike.items() if copy.code == "other"}
    own = {path for path in other if identity(alike[path].library) not in declared}
    if other - own:
        rest = (each.binary for path, each in wheel.binaries.items() if path not in alike)
        needed = {name for binary in rest for name in binary.needed}
        own = {path for path in own if basename(path) in needed}
    return {path: copy for path, copy in alike.items() if path not in own}


def _namesakes(wheel: Wheel, sdk: ResolvedSdk) -> dict[str, Copy]:
    """The binaries that have the name or SONAME of an SDK library, in any version."""
    copies = {}
    for path, (file, binary) in wheel.binaries.items():
        names = [basename(path), *filter(None, [binary.soname])]
        if any(sdk.is_hosts(name) for name in names):
            continue
        named = (library_named(sdk, name) for name in (*names, *map(library_stem, names)))
        if (library := next(filter(None, named), None)) is None:
            continue
        fingerprint = fingerprint_of(file)
        if fingerprint == library.entry.value:
            copies[path] = Copy(library, "same")
        elif (code := _code_hash(str(file), path, fingerprint)) is None:
            copies[path] = Copy(library, "other" if binary.symbols.exports.names else "none")
        else:
            pinned = _code_hash(library.entry.source, library.path, library.entry.value)
            copies[path] = Copy(library, "same" if code == pinned else "other")
    return copies


@lru_cache(maxsize=256)
def _code_hash(file: str, label: str, fingerprint: str) -> str | None:
    """`fingerprint` only keys the cache."""
    return code_hash(file, label)
