"""The manylinux policies. The only module that knows auditwheel, whose API is not stable."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from xpusdk.elf.binary import library_stem


class Policy(NamedTuple):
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
        Policy(each.name, each.aliases, each.symbol_versions, each.whitelist, each.blacklist)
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
