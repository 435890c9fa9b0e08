"""Which of the SDK's libraries a wheel gets, and under which names. Pure."""

from __future__ import annotations

from collections.abc import Iterable
from posixpath import basename
from typing import NamedTuple

from xpusdk.assembler.policy import is_system
from xpusdk.elf.binary import library_stem
from xpusdk.sdk.resolved import Library, ResolvedSdk


class Vendored(NamedTuple):
    # Of the one real file.
    name: str
    library: Library
    forwarders: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.forwarders


def identity(library: Library) -> str:
    """The loader takes two files with one SONAME for the same library."""
    return library.binary.soname or library.path


def library_named(sdk: ResolvedSdk, name: str) -> Library | None:
    """The SDK's library that a NEEDED entry means, unless the host is to supply it."""
    name = basename(name)
    if name not in sdk.plan.usage.libraries and (
        sdk.is_hosts(name) or is_system(name, sdk.plan.arch)
    ):
        return None
    by_soname = (library for library in sdk.libraries.values() if library.binary.soname == name)
    return sdk.libraries.get(name) or next(by_soname, None)


def vendored_libraries(
    sdk: ResolvedSdk, needed: Iterable[str] = (), present: Iterable[Library] = ()
) -> list[Vendored]:
    """The declared, `needed` and `present` libraries, and all that they need from the SDK."""
    chosen: dict[str, tuple[str, Library]] = {}
    names: dict[str, set[str]] = {}
    pending = [*sdk.plan.usage.libraries, *needed]

    def take(library: Library) -> set[str]:
        key = identity(library)
        if key not in chosen:
            chosen[key] = _link_name(sdk, library)
            binary = chosen[key][1].binary
            names[key] = {binary.soname} if binary.soname and "/" not in binary.soname else set()
            pending.extend(binary.needed)
        return names[key]

    for library in present:
        take(library)
    for name in pending:
        if found := library_named(sdk, name):
            take(found).add(basename(name))
    real_names = {name for name, _ in chosen.values()}
    return sorted(
        (
            Vendored(name, library, tuple(sorted(names[key] - real_names)))
            for key, (name, library) in chosen.items()
        ),
        key=lambda vendored: vendored.name,
    )


def _link_name(sdk: ResolvedSdk, library: Library) -> tuple[str, Library]:
    """A forwarder can't be linked, so the real file takes the name that linkers ask for."""
    key = identity(library)
    alike = {name: other for name, other in sdk.libraries.items() if identity(other) == key}
    own = basename(key)
    preferred = (*sdk.plan.usage.libraries, library_stem(own), own, *alike)
    name = next(name for name in preferred if name in alike)
    return name, alike[name]
