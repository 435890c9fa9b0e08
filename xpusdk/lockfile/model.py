"""A lockfile as typed values. `docs/reference/lockfile.md` describes the format."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from xpusdk.text import dotted

LOCK_VERSION = 1
FILE_NAME = "sdk.lock.toml"
# Its name in a wheel's .dist-info.
RECIPE = "xpusdk.lock.toml"
# The folders of an SDK tree that hold xpusdk's own files.
OWN_FOLDERS = (".xpusdk", ".gitignore", "cmake", "pkgconfig")
TOOLCHAIN = "toolchain"
# Of archives inside archives.
MAX_NESTING = 4
# What packages are chosen for, where a distro names no `glibc`.
DEFAULT_GLIBC = (2, 28)
DEFAULT_LIBRARY_DIRS = ("lib",)

# Features and distros that must all hold; "!name" must not.
Condition = tuple[str, ...]
Pairs = tuple[tuple[str, str], ...]


def holds(condition: Condition, active: frozenset[str]) -> bool:
    """Return whether a condition is true of these features and this distro."""
    return all((term.lstrip("!") in active) != term.startswith("!") for term in condition)


def oldest_glibc(
    arch: str, arches: Mapping[str, str], glibcs: Mapping[str, tuple[int, ...]]
) -> tuple[int, ...]:
    """Return the glibc that packages must suit. The distros of one architecture share them."""
    named = (glibc for distro, glibc in glibcs.items() if arches[distro] == arch)
    return min(named, default=DEFAULT_GLIBC)


def grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Return the second items of the pairs, in order, by their first."""
    groups: dict[str, list[str]] = {}
    for name, item in pairs:
        groups.setdefault(name, []).append(item)
    return groups


class Pin(NamedTuple):
    """What a URL held when it was locked."""

    sha256: str
    size: int
    tree: str
    # The recipe inside a provider that xpusdk assembled.
    recipe: str = ""


class Feature(NamedTuple):
    """An optional part of the SDK."""

    default: bool
    distros: tuple[str, ...]


class Request(NamedTuple):
    """What the recipe asks of an index."""

    kind: Literal["conda", "pypi", "gcc"]
    spec: str
    # A channel or an index. None is the default one.
    location: str | None = None

    def __str__(self) -> str:
        return f"{self.kind}:{self.spec}"

    def question(self, version: str, glibc: tuple[int, ...]) -> str:
        """Return all that a solution depends on, so that an edit of any part shows."""
        parts = [
            str(self),
            version and f"version {version}",
            f"glibc {dotted(glibc)}",
            self.location,
        ]
        return ", ".join(filter(None, parts))


class Solution(NamedTuple):
    """What an index answered for one architecture."""

    question: str
    # The package that was asked for comes first.
    urls: tuple[str, ...]


class Releases(NamedTuple):
    """How to find a component's newer versions: by date, or on a page."""

    dates: str | None = None
    page: str | None = None
    pattern: str = ""


class Location(NamedTuple):
    """One distro's archive of a component."""

    url: str
    root: str | None
    # The same with {version} left in, which a bump doesn't change.
    url_template: str
    root_template: str
    # The packages that a conda package needs. With no solution, `url` is empty.
    dependencies: tuple[str, ...] = ()


class Variant(NamedTuple):
    """A component's archives under one condition."""

    when: Condition
    # Both by distro. A component with no version has the empty one.
    versions: Mapping[str, str]
    locations: Mapping[str, Location]
    expect: tuple[str, ...]
    # The keys that it sets itself, and does not inherit.
    own_keys: frozenset[str]

    @property
    def has_own_version(self) -> bool:
        """Whether it stays where it is when its component's version moves."""
        return bool(self.when) and "version" in self.own_keys


class Component(NamedTuple):
    """A part of the SDK that the vendor releases as one archive."""

    # The component whose `version` line this one uses: itself, or its `version-of`.
    version_owner: str
    when: Condition
    # The first whose condition holds is used; the last has none.
    variants: tuple[Variant, ...]
    format: str | None
    license_files: tuple[str, ...] | None
    # For a provider: what a wheel requires in its place, with {version} left in.
    requires_dist: str | None = None
    request: Request | None = None
    # The `version` line beside a request, which may be left out.
    asked_version: str = ""
    releases: Releases | None = None
    # Globs for an archive inside the archive, from the outside in.
    inner: tuple[str, ...] = ()

    def variant_for(self, active: frozenset[str]) -> Variant:
        """Return the variant that these features and this distro use."""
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
    # Variables for builds, in which {tree} stands for the SDK tree.
    env: Pairs = ()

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
    library_module: str | None = None
    strip: bool = False


class AssemblyOptions(NamedTuple):
    """The flags of `xpusdk wheel` that shape its output. A wheel's recipe records them."""

    link: tuple[str, ...] = ()
    plat: str | None = None
    # The project name of the wheel that takes the SDK's files.
    split: str | None = None
    allow_isa: str | None = None
    timestamp: int = 0
    # The Python that compiled the project, if xpusdk ran the build with a toolchain.
    python: str | None = None
    # It is not recorded, since it leaves no trace of the other SDK.
    replace_sdk: bool = False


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
    # By distro: the oldest glibc to support, where the lockfile names one.
    glibcs: Mapping[str, tuple[int, ...]]
    assembly: AssemblyOptions
    toolchain: Component | None
    # By component and architecture.
    solved: Mapping[tuple[str, str], Solution]

    @property
    def requests(self) -> dict[str, Component]:
        """The components that an index is asked for, and the toolchain."""
        found = {name: each for name, each in self.components.items() if each.request}
        return found | ({TOOLCHAIN: self.toolchain} if self.toolchain else {})
