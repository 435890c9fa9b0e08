"""What a manylinux host has. The only module that knows auditwheel, whose API is not stable."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from xpusdk.sdk.libraries import library_stem

Version = tuple[int, ...]


class Policy(NamedTuple):
    """What one manylinux tag allows."""

    name: str
    aliases: tuple[str, ...]
    # Such as GLIBC -> {2.2.5, 2.3}.
    symbol_versions: Mapping[str, frozenset[str]]
    libraries: frozenset[str]
    forbidden_symbols: Mapping[str, frozenset[str]]


@cache
def policies(arch: str) -> tuple[Policy, ...]:
    """The most widely installable first. Empty for an architecture that manylinux lacks."""
    from auditwheel.architecture import Architecture
    from auditwheel.libc import Libc
    from auditwheel.policy import WheelPolicies

    if arch not in {known.value for known in Architecture}:
        return ()
    _linux, *manylinux = WheelPolicies(libc=Libc.GLIBC, arch=Architecture(arch))
    return tuple(
        Policy(
            name=each.name,
            aliases=each.aliases,
            symbol_versions=each.symbol_versions,
            libraries=each.whitelist,
            forbidden_symbols=each.blacklist,
        )
        for each in reversed(manylinux)
    )


def is_loader(library: str) -> bool:
    return "ld-linux" in library or library in ("ld64.so.1", "ld64.so.2")


def is_system(library: str, arch: str) -> bool:
    """Whether manylinux counts on every host to have it."""
    if is_loader(library):
        return True
    if policies(arch):
        return library in policies(arch)[-1].libraries
    # The same libraries under other numbers, such as libc.so.6.1.
    return library_stem(library) in map(library_stem, policies("x86_64")[-1].libraries)


@cache
def glibc_symbols() -> dict[bytes, Version]:
    """What every Python has loaded, with the release of glibc that brought each name.

    A table, since this machine's own glibc must have no say in a wheel's tag.
    """
    lines = Path(__file__).with_name("glibc-symbols.txt").read_bytes().splitlines()
    rows = (line.split() for line in lines if not line.startswith(b"#"))
    return {name: (*map(int, release.split(b".")),) for release, *names in rows for name in names}
