"""A lockfile as typed values. `docs/reference/lockfile.md` describes the format."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from xpusdk.lockfile.table import Rule, Table

LOCK_VERSION = 1
FILE_NAME = "sdk.lock.toml"
# Its name in a wheel's .dist-info.
RECIPE = "xpusdk.lock.toml"
# The folders of an SDK tree that hold xpusdk's own files.
OWN_FOLDERS = (".xpusdk", ".gitignore", "cmake", "pkgconfig")
TOOLCHAIN, TOOLS, PYTHON = "toolchain", "tools", "python"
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


class Distro(NamedTuple):
    """A system that wheels are for."""

    arch: str
    # The oldest to support, where the lockfile names one.
    glibc: tuple[int, ...] | None = None
    # The version of CUDA that its driver supports, if it has one.
    cuda: tuple[int, ...] = ()


class Host(NamedTuple):
    """The least that a package may expect of the machines of one architecture."""

    arch: str
    glibc: tuple[int, ...]
    cuda: tuple[int, ...] = ()


def host_of(arch: str, distros: Mapping[str, Distro], when: Condition) -> Host:
    """Return what suits every distro of an architecture, because they share their packages.

    A driver is needed only where the component's condition can hold.
    """
    alike = {name: each for name, each in distros.items() if each.arch == arch}
    glibcs = (each.glibc for each in alike.values() if each.glibc)
    on_distros = tuple(term for term in when if term.lstrip("!") in distros)
    cudas = (each.cuda for name, each in alike.items() if holds(on_distros, frozenset([name])))
    return Host(arch, min(glibcs, default=DEFAULT_GLIBC), min(cudas, default=()))


class Solution(NamedTuple):
    """What an index answered for one component and architecture."""

    # The text of the request, so that an edit of any part of it shows.
    request: str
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
    # The packages that an index chose with it. With no solution, `url` is empty.
    dependencies: tuple[str, ...] = ()
    # The format that the index gives it in.
    format: str | None = None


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


class Change(NamedTuple):
    """A new value for one key of the recipe."""

    # The keys that lead to its table, such as ("components", "xre", "variants", 0).
    table: tuple[str | int, ...]
    # A number is a place in a list.
    key: str | int
    # A mapping has texts that join those of a table, as one for each distro. None removes the key.
    value: str | list[str] | Mapping[str, str] | None


class Surroundings(NamedTuple):
    """What the rest of a lockfile says to the table of one component."""

    distros: Mapping[str, Distro]
    solved: Mapping[tuple[str, str], Solution]
    # The rule for a term of `when`.
    term: Rule
    # The lockfile as it is written, and the tables of all its components.
    text: str
    tables: Mapping[str, Table]


class Source(Protocol):
    """Where a component's archives come from. `lockfile/sources/` has one for each kind."""

    # Its module in `fetcher/sources/`, which asks the network.
    finder: ClassVar[str]
    # The keys that its table may have.
    keys: ClassVar[tuple[str, ...]]
    # Whether its archives are packages that are installed together, into one prefix.
    is_prefix: ClassVar[bool]

    @classmethod
    def read(cls, table: Table) -> Source:
        """Return the source that a component's table states."""

    @classmethod
    def draft(cls, argument: str, options: SourceOptions) -> Draft:
        """Return the table of a new component, given the arguments of `add`."""

    def variants(self, name: str, table: Table, context: Surroundings) -> Sequence[Variant]:
        """Return each distro's archives."""

    def stated(self) -> dict[str, Any]:
        """Return the keys that state it, as far as they are the same for all its archives."""

    def with_version(self, table: tuple[str, ...], version: str) -> Change:
        """Return the edit of its table that asks for this version."""

    def public(self) -> Source:
        """Return it with nothing that a wheel must not show."""

    def serves(self, arch: str) -> bool:
        """Return whether it can have archives for an architecture."""

    def request(self, version: str, host: Host) -> str | None:
        """Return all that a solution depends on, or None if there is nothing to solve."""

    def package_url(self, name: str, version: str, url: str, sha256: str) -> str:
        """Return the purl of one of its archives, whose public URL is `url`."""


class SourceOptions(NamedTuple):
    """The options of `add` that concern a source."""

    version: str | None = None
    format: str | None = None
    channels: Sequence[str] = ()
    index_url: str | None = None
    depend: bool = False
    tool: bool = False
    # The one distro that gets the component, unless all do.
    distro: str | None = None


class Draft(NamedTuple):
    """The keys of a new component, and a sentence for each that is a guess."""

    keys: Mapping[str, Any]
    guesses: Sequence[str] = ()
    # The only table that can hold it, if there is such a one.
    table: str | None = None


class Role(Protocol):
    """What becomes of a component's files. `lockfile/roles.py` has one for each kind."""

    @property
    def is_copied(self) -> bool:
        """Whether steps copy them into the SDK tree."""

    @property
    def is_shipped(self) -> bool:
        """Whether a wheel may hold them."""

    @property
    def provider(self) -> str | None:
        """The archive that is the wheel in which they are installed, if any."""

    @property
    def requirement(self) -> str | None:
        """What a wheel requires in order to get them."""

    @property
    def env(self) -> Pairs:
        """The variables that a build gets, in which {prefix} stands for their folder."""

    @property
    def python(self) -> str | None:
        """The pinned Python that they are a part of, such as "3.14t", if any."""

    def table(self, name: str) -> tuple[str, ...]:
        """Return the keys that lead to the component's table."""

    def stated(self) -> dict[str, Any]:
        """Return the keys that state it."""

    def of_archive(self, package: str, version: str) -> Role:
        """Return the role of one of the component's archives."""


class Request(NamedTuple):
    """What an index is asked for one component."""

    component: str
    source: Source
    # Empty for the newest.
    version: str
    host: Host

    @property
    def text(self) -> str:
        """What its solution repeats."""
        return self.source.request(self.version, self.host) or ""

    def __str__(self) -> str:
        return f"{self.text}, for {self.host.arch},"


class Component(NamedTuple):
    """Something that is pinned, and has one version."""

    source: Source
    role: Role
    # The component whose `version` line this one uses: itself, or its `version-of`.
    version_owner: str
    when: Condition
    # The first whose condition holds is used; the last has none.
    variants: tuple[Variant, ...]
    # By architecture: what an index is asked, if any is.
    requests: Mapping[str, Request]
    format: str | None = None
    license_files: tuple[str, ...] | None = None
    releases: Releases | None = None
    # Globs for an archive inside the archive, from the outside in.
    inner: tuple[str, ...] = ()
    # Whether its version may move, if another component cannot be solved otherwise.
    is_movable: bool = False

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
    # Whether a glob of `copy` may match nothing.
    optional: bool = False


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
    # Libraries that others open by name. They are vendored, as far as the SDK has them.
    plugins: tuple[str, ...] = ()
    # Paths of the tree that keep their places below the wheel's `prefix`.
    prefix_files: tuple[str, ...] = ()
    # Paths that shipped files name, and that the project does without.
    unused_paths: tuple[str, ...] = ()
    # Libraries that keep their executable stack, although the newest glibc refuses it.
    executable_stack: tuple[str, ...] = ()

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
    max_size: int | None = None
    library_module: str | None = None
    strip: bool = False
    # The wheel's folder that stands for conda's prefix.
    prefix: str | None = None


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
    # Each is KEY=VALUE, for the backend of a project folder.
    config_settings: tuple[str, ...] = ()
    # The requirements that hold only on the release's other architectures.
    requires_elsewhere: tuple[str, ...] = ()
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
    # The component whose URL the variable holds.
    urls: Mapping[str, str] = {}


class WheelTest(NamedTuple):
    """The [test] table."""

    command: str | None = None
    requires: tuple[str, ...] = ()
    # None stands for every top-level package and extension module.
    imports: tuple[str, ...] | None = None


class BuildRequirements(NamedTuple):
    """What the [python] table repeats of the project. Each pinned Python gets wheels for it."""

    requires: tuple[str, ...] = ()
    backend: str | None = None
    # What that backend has asked for, or None if it has not been asked.
    backend_requires: tuple[str, ...] | None = None
    providers: tuple[str, ...] = ()


class Lockfile(NamedTuple):
    """A recipe and its pins."""

    default_distro: str
    distros: Mapping[str, Distro]
    features: Mapping[str, Feature]
    components: Mapping[str, Component]
    steps: tuple[Step, ...]
    library_dirs: tuple[str, ...]
    uses: tuple[tuple[Condition, Usage], ...]
    wheel: WheelLayout | None
    cmake: CMakeOptions | None
    pins: Mapping[str, Pin]
    assembly: AssemblyOptions
    # By component and architecture.
    solved: Mapping[tuple[str, str], Solution]
    test: WheelTest
    # None if no Python is pinned.
    build: BuildRequirements | None = None

    @property
    def copied(self) -> dict[str, Component]:
        """The components that the SDK tree is made of."""
        return {name: each for name, each in self.components.items() if each.role.is_copied}

    def is_python(self, name: str) -> bool:
        """Return whether there is such a component, and it is a Python or its wheels."""
        return name in self.components and self.components[name].role.python is not None

    def solved_requests(self, name: str) -> list[Request]:
        """Return a component's request for each architecture that has a solution."""
        return [each for each in self.components[name].requests.values() if self.solution_for(each)]

    def solution_for(self, request: Request) -> Solution | None:
        """Return the solution, unless it is absent or was for another request."""
        solution = self.solved.get((request.component, request.host.arch))
        return solution if solution and solution.request == request.text else None
