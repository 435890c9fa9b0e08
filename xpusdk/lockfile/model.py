"""A lockfile as typed values. `docs/lockfile.md` describes the format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

LOCK_VERSION = 1
FILE_NAME = "sdk.lock.toml"
# The folders of an SDK tree that hold xpusdk's own files.
OWN_FOLDERS = (".xpusdk", ".gitignore", "cmake", "pkgconfig")
# Archives that are read as the lockfile says, not as their first bytes suggest.
FORMATS = ("deb", "conda", "file")

# Features and distros that must all hold; "!name" must not.
Condition = tuple[str, ...]
Pairs = tuple[tuple[str, str], ...]


def holds(condition: Condition, active: frozenset[str]) -> bool:
    return all((term.lstrip("!") in active) != term.startswith("!") for term in condition)


class Pin(NamedTuple):
    """What a URL held when it was locked."""

    sha256: str
    size: int
    tree: str


class Feature(NamedTuple):
    """An optional part of the SDK."""

    default: bool
    distros: tuple[str, ...]


class Location(NamedTuple):
    """One distro's archive of a component."""

    url: str
    root: str | None
    # The same with {version} left in, which a bump doesn't change.
    url_template: str
    root_template: str


class Variant(NamedTuple):
    """A component's archives under one condition."""

    when: Condition
    # Both by distro. A component with no version has the empty one.
    versions: Mapping[str, str]
    locations: Mapping[str, Location]
    expect: tuple[str, ...]
    # The keys that it sets itself, and does not inherit.
    own_keys: frozenset[str]


class Component(NamedTuple):
    """A part of the SDK that the vendor releases as one archive."""

    # The component whose `version` line this one uses: itself, or its `version-of`.
    version_owner: str
    when: Condition
    # The first whose condition holds is used; the last has none.
    variants: tuple[Variant, ...]
    format: str | None
    license_files: tuple[str, ...] | None

    def variant_for(self, active: frozenset[str]) -> Variant:
        return next(variant for variant in self.variants if holds(variant.when, active))


class Step(NamedTuple):
    """One change to the SDK tree. Its parts run in the order of these fields."""

    when: Condition = ()
    component: str | None = None
    remove: tuple[str, ...] = ()
    copy: Pairs = ()
    follow_symlinks: bool = False
    symlink: Pairs = ()
    search_path: Pairs = ()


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
    wheel_files: Pairs = ()
    wheel_files_except: tuple[str, ...] = ()
    # Needed names, each with the wheel's own library that takes its place.
    served_by: Pairs = ()
    private: tuple[str, ...] = ()

    @property
    def libraries(self) -> tuple[str, ...]:
        """Every library that is declared, link names first."""
        names = (*self.link, *(name for name, _ in self.dlopen), *self.vendor)
        return tuple(dict.fromkeys(names))


class VersionField(NamedTuple):
    """A function of the version module."""

    component: str
    when: Condition


class WheelLayout(NamedTuple):
    """The [wheel] table."""

    library_dir: str
    version_module: str | None = None
    version_fields: Mapping[str, VersionField] = {}
    repair_search_paths: bool = False
    keep_search_paths: tuple[str, ...] = ()
    max_size: int | None = None


class CMakeOptions(NamedTuple):
    """The [cmake] table. Each map is keyed by a CMake variable."""

    distros: Mapping[str, str]
    # "!name" is a feature that is on while the option is off.
    features: Mapping[str, str]
    # Options that this lockfile knows only one value of.
    fixed: Mapping[str, bool]
    versions: Mapping[str, str]


class Lockfile(NamedTuple):
    """A recipe and its pins."""

    default_distro: str
    # Each distro's architecture.
    distros: Mapping[str, str]
    features: Mapping[str, Feature]
    components: Mapping[str, Component]
    steps: tuple[Step, ...]
    library_dirs: tuple[str, ...]
    uses: tuple[tuple[Condition, Usage], ...]
    wheel: WheelLayout | None
    cmake: CMakeOptions | None
    pins: Mapping[str, Pin]
