"""A lockfile as typed values. `docs/lockfile.md` describes the format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

LOCK_VERSION = 1
FILE_NAME = "sdk.lock.toml"
# The folders of an SDK tree that hold xpusdk's own files.
OWN_FOLDERS = (".xpusdk", ".gitignore", "cmake", "pkgconfig")

# Features and distros that must all hold; "!name" must not.
Condition = tuple[str, ...]


def holds(condition: Condition, active: frozenset[str]) -> bool:
    return all((term.lstrip("!") in active) != term.startswith("!") for term in condition)


class Pin(NamedTuple):
    sha256: str
    size: int
    tree: str


class Feature(NamedTuple):
    default: bool
    distros: tuple[str, ...]


class Variant(NamedTuple):
    """A component's archives under one condition. The maps are keyed by distro."""

    when: Condition
    urls: Mapping[str, str]
    roots: Mapping[str, str]
    # The URL and root with {version} left in, which a bump doesn't change.
    templates: Mapping[str, tuple[str, str]]


class Component(NamedTuple):
    version: str
    # The component whose `version` line this one uses: itself, or its `version-of`.
    version_owner: str
    when: Condition
    # The first whose condition holds is used; the last has none.
    variants: tuple[Variant, ...]
    expect: tuple[str, ...]
    license_files: tuple[str, ...] | None


class Step(NamedTuple):
    when: Condition
    component: str | None
    remove: tuple[str, ...]
    copy: tuple[tuple[str, str], ...]


class Usage(NamedTuple):
    """How programs use the SDK."""

    defines: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    link: tuple[str, ...] = ()
    vendor: tuple[str, ...] = ()
    # Each library with the symbols that are looked up in it.
    dlopen: tuple[tuple[str, tuple[str, ...]], ...] = ()
    host_libraries: tuple[str, ...] = ()
    host_symbols: tuple[str, ...] = ()
    wheel_files: tuple[tuple[str, str], ...] = ()

    @property
    def libraries(self) -> tuple[str, ...]:
        """Every library that goes into the wheel, link names first."""
        names = (*self.link, *(name for name, _ in self.dlopen), *self.vendor)
        return tuple(dict.fromkeys(names))


class VersionField(NamedTuple):
    component: str
    when: Condition


class WheelLayout(NamedTuple):
    library_dir: str
    version_module: str | None
    version_fields: Mapping[str, VersionField]


class Lockfile(NamedTuple):
    default_distro: str
    # Each distro's architecture.
    distros: Mapping[str, str]
    features: Mapping[str, Feature]
    components: Mapping[str, Component]
    steps: tuple[Step, ...]
    library_dirs: tuple[str, ...]
    uses: tuple[tuple[Condition, Usage], ...]
    wheel: WheelLayout | None
    pins: Mapping[str, Pin]
