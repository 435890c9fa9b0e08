"""Guess which of an archive's files belong in the SDK tree, and where."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from glob import escape
from posixpath import basename, commonpath, dirname
from typing import NamedTuple

from xpusdk import formats
from xpusdk.lockfile.model import Pairs, Usage, grouped
from xpusdk.lockfile.plan import Archive
from xpusdk.sdk.libraries import Libraries, Library, is_library_name, library_stem
from xpusdk.sdk.python_api import is_extension
from xpusdk.sdk.resolved import Memo, payload
from xpusdk.sdk.tree import Tree, join
from xpusdk.text import abridged

_HEADER = re.compile(r"\.(h|hh|hpp|hxx|cuh)$")
_PYTHON_MODULE = re.compile(r"\.(cpython-[^/]*|pypy[^/]*|abi3)\.so$")
_OTHER_BUILD = re.compile(
    r"(?i)(^|[/_.-])(debug|dbg|static|compat|asan|tsan|profile|glibc-hwcaps)([/_.-]|$)"
)
# What lies beside libraries for the sake of a build, and is not read at run time.
_NOT_DATA = re.compile(
    r"\.(a|la|o|pc|cmake|py[ci]?|pxd|pyx|pxi|debug|h|hpp|lib)$|(^|/)(pkgconfig|cmake|__pycache__|include)/"
)
_DOCUMENTATION = re.compile(
    r"doc|man|info|licenses|locale|aclocal|bash-completion|zsh|fish|gtk-doc|examples|cmake|pkgconfig"
)
_NAMED = 4


class Layout(NamedTuple):
    """How an archive becomes part of the SDK tree."""

    root: str
    copy: Pairs
    # Of its libraries, if it has any.
    arch: str | None
    remarks: list[str]
    # The folders of the tree that `library-dirs` must gain.
    library_dirs: tuple[str, ...] = ()
    # What a later version may lack.
    optional: Pairs = ()


def is_python_module(library: Library) -> bool:
    """Return whether it is an extension module, and so no library to link."""
    return bool(_PYTHON_MODULE.search(library.path)) or is_extension(library.binary, library.path)


def is_linkable(library: Library, *, is_provided: bool) -> bool:
    """Return whether programs may link it. They do link a framework's module named `lib*.so`."""
    if not is_python_module(library):
        return True
    return is_provided and bool(re.fullmatch(r"lib\w+\.so", basename(library.path)))


def inner_archive(contents: Tree) -> str | None:
    """Return the largest archive inside one that has neither libraries nor headers itself."""
    files = {path: entry.size for path, entry in contents.entries.items() if entry.is_file}
    found = {path: formats.by_name(path) for path in files}
    if formats.FILE in found.values():
        return None
    return max((path for path in files if found[path]), key=files.__getitem__, default=None)


def layout_of(archive: Archive, contents: Tree, library_dir: str, arch: str, memo: Memo) -> Layout:
    """Return the layout. Where the archive has code for several machines, `arch` is preferred."""
    # An error about a binary names the component that it was first read from.
    owned = {path: e._replace(component=archive.component) for path, e in contents.entries.items()}
    found, arch_found = _libraries(
        contents.with_entries(owned), arch, memo, is_provided=not archive.role.is_shipped
    )
    folders, others = _library_folders(found)
    remarks = [f"{each} is left out, as another build of the same libraries" for each in others]
    sources = dict(
        _library_sources(contents, found, folders, library_dir)
        if found
        else _static_sources(contents, library_dir)
    )
    sources |= dict(_header_sources(contents, arch_found or arch))
    sources = sources or {("", "*"): f"share/{archive.component}"}
    root = commonpath([dirname(folder) for folder, _ in sources])
    if archive.role.is_shipped and (data := _data_beside(contents, folders, found)):
        remarks.append(
            f"{abridged(data, _NAMED)} beside the libraries is left out. If they read it, copy it "
            "in a step and add it to `wheel-files`"
        )
    copy = tuple(
        (join(_lasting_glob(folder.removeprefix(root).lstrip("/"), archive.version), glob), target)
        for (folder, glob), target in sources.items()
    )
    return Layout(root=root, copy=copy, arch=arch_found, remarks=remarks)


def layout_of_prefix(main: Tree, prefix: Tree, programs: Iterable[str], library_dir: str) -> Layout:
    """Return the layout of a conda prefix. Of its data, only `main`'s own is taken."""
    copy = [
        (f"{top}/*", to)
        for top, to in (("lib", library_dir), ("include", "include"))
        if any(prefix.glob(f"{top}/*"))
    ]
    # Packages for several architectures keep their files here, and may link to them from lib/.
    optional = [
        (glob, to)
        for glob, to in (("targets/*", "targets"), ("targets/*/include/*", "include"))
        if any(prefix.glob(glob))
    ]
    optional += [(f"bin/{escape(name)}", "bin") for name in programs]
    folders = (name for name in main.names_in("share") if main.is_folder(f"share/{name}"))
    data = [name for name in folders if not _DOCUMENTATION.fullmatch(name)]
    optional += [
        (f"share/{escape(name)}", "share")
        for name in (*data, "pkgconfig")
        if prefix.locate(f"share/{name}")
    ]
    inner = tuple(library_dir + folder.removeprefix("lib") for folder in _own_library_folder(main))
    remarks = [f"its libraries are in {folder}, so `library-dirs` names it" for folder in inner]
    return Layout(
        root="",
        copy=tuple(copy),
        arch=None,
        remarks=remarks,
        library_dirs=inner,
        optional=tuple(optional),
    )


def _own_library_folder(main: Tree) -> list[str]:
    """The folder below lib/ that has a package's libraries, if lib/ itself has none of them."""
    found, _ = _libraries(main, "", Memo())
    # Only what has headers is meant to be linked. Otherwise the folder holds plugins.
    has_headers = main.is_folder("include")
    folders = {dirname(path) for path in found if has_headers and path.startswith("lib/")}
    nearest = sorted(folders, key=lambda folder: (folder.count("/"), folder))[:1]
    return [folder for folder in nearest if folder != "lib"]


def _lasting_glob(folder: str, version: str) -> str:
    """A folder's name as a glob that matches only it, in this version and in later ones."""
    return escape(folder).replace(escape(version), "*") if "." in version else escape(folder)


def _libraries(
    contents: Tree, arch: str, memo: Memo, *, is_provided: bool = False
) -> tuple[dict[str, Library], str | None]:
    probe = Libraries(contents, (), Usage(), memo.binaries)
    paths = (p for p in payload(contents) if is_library_name(p) and "stubs" not in p.split("/"))
    found = {
        path: library
        for path in paths
        if (library := probe.at(path)) and library.binary.target.is_cpu
        if is_linkable(library, is_provided=is_provided)
    }
    counts = Counter(each.binary.target.arch for each in found.values())
    chosen = arch if arch in counts else max(counts, key=counts.__getitem__, default=None)
    return {p: each for p, each in found.items() if each.binary.target.arch == chosen}, chosen


def _library_folders(found: Mapping[str, Library]) -> tuple[list[str], list[str]]:
    """The folders to copy, the main one first; and those that repeat another's libraries."""
    real = {each.path: each for each in found.values()}
    paths = grouped((dirname(path), path) for path in real)
    taken: set[str] = set()
    folders, others = list[str](), list[str]()
    for folder in sorted(paths, key=lambda f: (bool(_OTHER_BUILD.search(f)), f.count("/"), len(f))):
        names = {library_stem(real[path].name) for path in paths[folder]}
        (others if names <= taken else folders).append(folder)
        taken |= names
    folders.sort(key=lambda folder: -sum(real[path].entry.size for path in paths[folder]))
    return folders, others


def _library_sources(
    contents: Tree, found: Collection[str], folders: list[str], library_dir: str
) -> Iterator[tuple[tuple[str, str], str]]:
    main = min((f for f in folders if f"{folders[0]}/".startswith(f"{f}/")), key=len)
    for folder in folders:
        is_inner = folder.startswith(f"{main}/")
        target = library_dir + folder.removeprefix(main) if is_inner else library_dir
        yield from (((folder, glob), target) for glob in _library_globs(contents, found, folder))


def _library_globs(contents: Tree, found: Collection[str], folder: str) -> list[str]:
    """A link into another folder or package would dangle, so then each usable file is named."""
    entries = {
        n: contents.entries[join(folder, n)] for n in contents.names_in(folder) if ".so" in n
    }
    usable = {
        name: None
        for name, entry in entries.items()
        if join(folder, name) in found and (entry.is_file or "/" not in entry.value)
    }
    is_plain = all(name in usable or entry.is_file for name, entry in entries.items())
    return ["*.so*"] if is_plain else list(map(escape, usable))


def _static_sources(contents: Tree, library_dir: str) -> Iterator[tuple[tuple[str, str], str]]:
    folders = {dirname(path) for path in payload(contents) if path.endswith(".a")}
    for folder in sorted(
        folders, key=lambda each: (bool(_OTHER_BUILD.search(each)), len(each), each)
    )[:1]:
        yield (folder, "*.a"), library_dir


def _header_sources(contents: Tree, arch: str) -> Iterator[tuple[tuple[str, str], str]]:
    headers = [path for path in payload(contents) if _HEADER.search(path)]
    tops = {found[0] for path in headers if (found := re.match(r"(.*?/)??include(?=/)", path))}
    if tops:
        yield (min(tops, key=lambda top: (top.count("/"), arch not in top, top)), "*"), "include"
    elif headers:
        folder = min(map(dirname, headers), key=lambda each: (each.count("/"), each))
        suffixes = {path.rpartition(".")[2] for path in headers if dirname(path) == folder}
        yield from (((folder, f"*.{suffix}"), "include") for suffix in sorted(suffixes))


def _data_beside(contents: Tree, folders: list[str], found: Collection[str]) -> list[str]:
    paths = dict.fromkeys(path for folder in folders if folder for path in contents.walk(folder))
    return [
        path
        for path in paths
        if contents.entries[path].is_file
        and not is_library_name(path)
        and not _NOT_DATA.search(path)
    ]
