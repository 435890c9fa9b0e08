"""Guess a component's root, steps and uses from what its archive holds. Each guess is explained."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from posixpath import basename, commonpath, dirname
from typing import NamedTuple

from xpusdk.lockfile.model import Step, Usage
from xpusdk.lockfile.plan import Archive
from xpusdk.sdk.libraries import Libraries, Library, library_stem
from xpusdk.sdk.resolved import ResolvedSdk, payload
from xpusdk.sdk.tree import Tree, join
from xpusdk.text import abridged

_SHARED = re.compile(r"\.so(\.[^/]*)?$")
_PYTHON_MODULE = re.compile(r"\.(cpython-[^/]*|abi3)\.so$")
_HEADER = re.compile(r"\.(h|hh|hpp|hxx|cuh)$")
# With more, linking them all is unlikely to be what anyone wants.
_LINKED_AT_MOST = 3
_NAMED = 4
# So many plugins with one prefix come and go between releases.
_FAMILY = 4


class Layout(NamedTuple):
    """How an archive becomes part of the SDK tree."""

    root: str
    step: Step
    # Of its libraries, if it has any.
    arch: str | None


def version_in(file_name: str, url_path: str) -> str | None:
    if package := re.fullmatch(r"[^_]+_([^_]+)_[^_]+\.deb", file_name):
        return package[1]
    pattern = r"(?<![\d.])(?<![a-uw-z])(\d+(?:\.\d+)+(?:(?:a|b|rc|\.post|\.dev)\d+)?|20\d{6})(?!\d)"
    # The tags of a wheel and the SONAME of a library look like versions too.
    parts = [re.split(r"-(?:py|cp)\d|\.so\b", file_name)[0], *reversed(url_path.split("/")[:-1])]
    return next((found[1] for part in parts if (found := re.search(pattern, part))), None)


def format_of(file_name: str) -> str | None:
    if file_name.endswith((".deb", ".conda")):
        return file_name.rpartition(".")[2]
    is_single = re.search(r"\.(so(\.\d+)*|a)$", file_name) or _HEADER.search(file_name)
    return "file" if is_single else None


def layout_of(archive: Archive, contents: Tree, library_dir: str) -> Layout:
    probe = Libraries(contents, (), Usage())
    found = {
        path: library
        for path in payload(contents)
        if _SHARED.search(path)
        and not _PYTHON_MODULE.search(path)
        and "stubs" not in path.split("/")
        if (library := probe.at(path)) and library.binary.target.is_cpu
    }
    sources = dict(_library_sources(contents, found, library_dir)) | dict(_header_sources(contents))
    if not sources:
        sources = {"*": f"share/{archive.component}"}
    root = commonpath([dirname(dirname(source)) for source in sources])
    copy = tuple((source.removeprefix(f"{root}/"), folder) for source, folder in sources.items())
    arches = [library.binary.target.arch for library in found.values()]
    step = Step(component=archive.component, copy=copy)
    return Layout(root=root, step=step, arch=max(arches, key=arches.count, default=None))


def _library_sources(
    contents: Tree, found: Mapping[str, Library], library_dir: str
) -> Iterator[tuple[str, str]]:
    sizes: dict[str, int] = {}
    for library in {each.path: each for each in found.values()}.values():
        sizes[dirname(library.path)] = sizes.get(dirname(library.path), 0) + library.entry.size
    if not sizes:
        static = [path for path in payload(contents) if path.endswith(".a")]
        yield from ((join(dirname(path), "*.a"), library_dir) for path in static[:1])
        return
    main = max(sizes, key=lambda folder: sizes[folder])
    for folder in sorted(sizes, key=lambda each: each != main):
        is_inner = folder.startswith(f"{main}/")
        target = library_dir + folder.removeprefix(main) if is_inner else library_dir
        names = [name for name in contents.names_in(folder) if ".so" in name]
        # A link into another folder or package would dangle, and an extension module is no library.
        usable = [
            name
            for name in names
            if join(folder, name) in found
            and not (
                (entry := contents.entries[join(folder, name)]).kind == "link"
                and "/" in entry.value
            )
        ]
        is_plain = all(
            name in usable or contents.entries[join(folder, name)].is_file for name in names
        )
        yield from ((join(folder, each), target) for each in (["*.so*"] if is_plain else usable))


def _header_sources(contents: Tree) -> Iterator[tuple[str, str]]:
    headers = [path for path in payload(contents) if _HEADER.search(path)]
    tops = {found[0] for path in headers if (found := re.match(r"(.*?/)??include(?=/)", path))}
    if tops:
        yield join(min(tops, key=lambda top: (top.count("/"), top)), "*"), "include"
    elif headers:
        folder = min(map(dirname, headers), key=lambda each: (each.count("/"), each))
        suffixes = {path.rpartition(".")[2] for path in headers if dirname(path) == folder}
        yield from ((join(folder, f"*.{suffix}"), "include") for suffix in sorted(suffixes))


class Uses(NamedTuple):
    """How programs would use a new component."""

    usage: Usage
    # The link names that it lacks, with their targets.
    symlinks: tuple[tuple[str, str], ...]
    # The members of a family of plugins that are not vendored, so that one glob names the rest.
    removed: tuple[str, ...]
    remarks: list[str]


def uses_of(sdk: ResolvedSdk, component: str, is_system: Callable[[str], bool]) -> Uses:
    """`sdk` has the component's files, and does not use them yet."""
    libraries = sdk.libraries
    new = [each for each in libraries.distinct.values() if each.entry.component == component]

    def lacks(library: Library) -> list[str]:
        names = (name for each in sdk.with_needs([library]) for name in each.binary.needed)
        unmet = (
            n
            for n in names
            if not (libraries.needed_as(n) or is_system(n) or sdk.is_host_library(n))
        )
        return list(dict.fromkeys(unmet))

    shipped = sdk.with_needs(libraries[name] for name in sdk.declared)
    is_dependency = any(each in new for each in (*shipped, *_dlopened(sdk, shipped)))
    link = [] if is_dependency else _main_libraries(sdk, component, new)
    plugins = [each for each in new if set(link).intersection(sdk.with_needs([each])[1:])]
    shipped, vendor, skipped = sdk.with_needs([*shipped, *link]), [], {}
    pending = [*_dlopened(sdk, shipped), *plugins]
    for library in pending:
        if library not in shipped and library not in skipped:
            if unmet := lacks(library):
                skipped[library] = unmet
            else:
                vendor.append(library)
                shipped = sdk.with_needs([*shipped, library])
                pending += _dlopened(sdk, [library])
    remarks = [
        f"{each.name} needs {abridged(unmet, _NAMED)}: add the package that has it, or list it "
        "under `host-libraries`"
        for each in (*link, *(libraries[name] for name in sdk.usage.link if name in libraries))
        if (unmet := lacks(each))
    ]
    remarks += [
        f"{each.name} may be dlopen'ed, and is left out since it needs {abridged(unmet, _NAMED)}"
        for each, unmet in skipped.items()
        if each in new
    ]
    folder = sdk.plan.library_dirs[0]
    static = [
        n
        for n in sdk.tree.names_in(folder)
        if sdk.tree.entries[join(folder, n)].component == component and sdk.is_static(n)
    ]
    has_headers = any(
        e.component == component for p, e in sdk.tree.entries.items() if p.startswith("include/")
    )
    names, removed = {each: _lasting_name(sdk, each) for each in vendor}, []
    prefixes = [
        each.name.partition("_")[0] + "_" for each in vendor if each in new and "_" in each.name
    ]
    for prefix in (each for each in dict.fromkeys(prefixes) if prefixes.count(each) >= _FAMILY):
        names |= {each: f"{prefix}*" for each in vendor if each.name.startswith(prefix)}
        removed += [each for each in new if each.name.startswith(prefix) and each not in shipped]
    if removed:
        remarks.append(f"a step removes {len(removed)} more that the glob in `vendor` would bring")
    usage = Usage(
        include_dirs=("include",)
        if has_headers and "include" not in sdk.usage.include_dirs
        else (),
        link=(*(library_stem(each.name) for each in link), *static[:_LINKED_AT_MOST]),
        vendor=tuple(sorted(set(names.values()))),
    )
    symlinks = tuple(
        (join(folder, stem), _lasting_name(sdk, each))
        for each in link
        if (stem := library_stem(each.name)) not in libraries
    )
    return Uses(
        usage=usage,
        symlinks=symlinks,
        removed=tuple(sorted(join(folder, f"{library_stem(each.name)}*") for each in removed)),
        remarks=remarks,
    )


def _dlopened(sdk: ResolvedSdk, libraries: Iterable[Library]) -> list[Library]:
    loaders = (each for each in libraries if each.binary.symbols.uses_dlopen)
    return [
        sdk.libraries.distinct[name] for each in loaders for name in sorted(sdk.names_inside(each))
    ]


def _main_libraries(sdk: ResolvedSdk, component: str, new: list[Library]) -> list[Library]:
    """The component's namesakes; else the few that nothing loads; else the central one."""
    word = re.escape(re.sub(r"^lib|[\W_]", "", component))
    plain = {
        each: re.sub(r"^lib|[\W_]", "", basename(each.name).partition(".")[0].lower())
        for each in new
    }
    if namesakes := [each for each in new if re.fullmatch(rf"{word}(rt|c|\d*)", plain[each])]:
        return namesakes
    loaded = [
        other for each in new for other in (*sdk.with_needs([each])[1:], *_dlopened(sdk, [each]))
    ]
    tops = [each for each in new if each not in loaded]
    if tops and len(tops) <= _LINKED_AT_MOST:
        return tops
    return sorted(new, key=lambda each: -loaded.count(each) - len(_dlopened(sdk, [each])))[:1]


def _lasting_name(sdk: ResolvedSdk, library: Library) -> str:
    """A name that survives a new SONAME."""
    stem = library_stem(library.name)
    versioned = [name for name in sdk.libraries if name.startswith(f"{stem}.")]
    if sdk.libraries.get(stem) == library:
        return stem
    is_alone = versioned and all(sdk.libraries[name] == library for name in versioned)
    return (
        f"{stem}.*" if is_alone else next(n for n, each in sdk.libraries.items() if each == library)
    )
