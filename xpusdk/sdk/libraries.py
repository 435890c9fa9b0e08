"""Which names are one library, and which files are the same build of it.

The assembler and the review both ask here.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from posixpath import basename, dirname
from typing import NamedTuple

from xpusdk.elf.binary import Binary, code_hash, read_binary, trailing_bytes
from xpusdk.elf.image import DamagedElfError, open_image
from xpusdk.elf.opened_names import (
    TextPlace,
    fixed_start,
    glob_of,
    library_names_in,
    places_of,
    texts_at,
    write_texts,
)
from xpusdk.elf.versions import public_version
from xpusdk.errors import XpusdkError
from xpusdk.files import clone
from xpusdk.lockfile.model import Usage, grouped
from xpusdk.scratch import temporary_folder
from xpusdk.sdk.tree import Entry, Tree, join, matches
from xpusdk.text import from_raw

# What auditwheel and `private` put into a name: libfoo-1a2b3c4d.so.1.
_HASH = re.compile(r"(-[0-9a-f]{8})+(?=\.|$)")
_LINKER_SCRIPT = re.compile(r"\b(?:INPUT|GROUP)\s*\(\s*\"?([^\s\",()]+)")
_MAX_TEXT_LINK = 4096
_MAX_TEXT_HOPS = 8


class Library(NamedTuple):
    """A shared library of the SDK tree."""

    # Of the real file.
    path: str
    entry: Entry
    binary: Binary
    # What the loader knows it by: its SONAME, or a file name where that won't do.
    name: str

    @property
    def fingerprint(self) -> str:
        """The hash of its content, which identifies it."""
        return self.entry.value


def is_library_name(path: str) -> bool:
    """Return whether a file is named like a shared library."""
    return re.search(r"\.so(\.[^/]*)?$", path) is not None


def library_stem(name: str) -> str:
    """`libfoo.so` for `libfoo.so.1.2`."""
    stem, suffix, _ = name.partition(".so.")
    return stem + ".so" if suffix else name


def with_hash(name: str, digest: str) -> str:
    """Return `libfoo-1a2b3c4d.so.1` for `libfoo.so.1`."""
    base, dot, rest = name.partition(".")
    return f"{base}-{digest[:8]}{dot}{rest}"


def without_hash(name: str) -> str:
    """Return `libfoo.so.1` for `libfoo-1a2b3c4d.so.1`."""
    return _HASH.sub("", name, count=1)


def text_link(entry: Entry) -> str | None:
    """The file that a linker script names, or that a symlink did before a ZIP made it text."""
    if not 0 < entry.size <= _MAX_TEXT_LINK:
        return None
    text = from_raw(Path(entry.source).read_bytes())
    if script := _LINKER_SCRIPT.search(re.sub(r"/\*.*?(\*/|\Z)", "", text, flags=re.DOTALL)):
        return basename(script[1])
    return text.strip() if re.fullmatch(r"[\w./+-]+\s*", text) else None


class Libraries(Mapping[str, Library]):
    """The libraries in a tree's library folders, by every name that leads to one."""

    def __init__(
        self,
        tree: Tree,
        folders: Sequence[str],
        usage: Usage,
        known: dict[str, Binary | None] | None = None,
    ) -> None:
        """Among files with one SONAME, the one that a declared name leads to counts.

        `known` holds the files that have been read, by content, and gains those that are read now.
        """
        self._tree = tree
        self._declared = dict.fromkeys(usage.libraries)
        self._served_by = dict(usage.served_by)
        self._read = {} if known is None else known
        self._name_places: dict[object, Mapping[TextPlace, str]] = {}
        self.damaged: dict[str, XpusdkError] = {}
        found: dict[str, Library] = {}
        for folder in folders:
            for name in tree.names_in(tree.locate(folder) or folder):
                if name not in found and (library := self.at(join(folder, name))):
                    found[name] = library
        self._by_name = self._named(found)

    def __getitem__(self, name: str) -> Library:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    @cached_property
    def distinct(self) -> dict[str, Library]:
        """Each library once, by the name that the loader knows it by."""
        distinct: dict[str, Library] = {}
        for name in self._preferred(self._by_name):
            distinct.setdefault(self[name].name, self[name])
        return distinct

    @cached_property
    def stems(self) -> frozenset[str]:
        """The link name of each, whether or not the tree has it."""
        return frozenset(map(library_stem, self))

    def needed_as(self, name: str) -> Library | None:
        """The library that a NEEDED entry means."""
        library = self.get(basename(name)) or self.distinct.get(basename(name))
        return library and self.distinct[library.name]

    def at(self, path: str) -> Library | None:
        """The library that a path of the tree leads to, through links of any kind."""
        for _ in range(_MAX_TEXT_HOPS):
            if not (entry := self._tree.file_at(path)):
                return None
            real = self._tree.resolve(path)
            if binary := self.binary_of(entry, real):
                name = basename(binary.soname or real)
                return None if binary.is_program else Library(real, entry, binary, name)
            if ".so" not in basename(path) or not (target := text_link(entry)):
                return None
            path = join(dirname(real), target)
        return None

    def binary_of(self, entry: Entry, path: str) -> Binary | None:
        """A damaged file matters only if it is used, so it is noted and passed over."""
        if entry.value not in self._read and entry.value not in self.damaged:
            try:
                label = f"{path} from {entry.component}"
                self._read[entry.value] = read_binary(entry.source, label)
            except DamagedElfError as error:
                self.damaged[entry.value] = error
        return self._read.get(entry.value)

    def is_build_of(self, library: Library, binary: Binary, fingerprint: str) -> bool:
        """Whether a file is this very library, though it may be stripped, patched or renamed."""
        if fingerprint == library.entry.value:
            return True
        code = _code_hash(binary.symbols.path, binary.symbols.label, fingerprint)
        wanted = _code_hash(library.entry.source, library.path, library.entry.value)
        if code != wanted and self._code_with_plain_names(library, binary) != wanted:
            return False
        if trailing_bytes(binary) > trailing_bytes(library.binary):
            return False
        # Release 0.3.0 may have made these references to a private library's.
        unique = library.binary.symbols.unique
        return self._interface(binary, unique) == self._interface(library.binary, unique)

    def names_for(self, text: str) -> list[str]:
        """Return the names that a constant stands for. A format such as libv_%s.so has many."""
        if not fixed_start(text):
            return [text] if text in self else []
        globs = [glob_of(text)]
        return [name for name in self if matches(name, globs)]

    def name_places(self, binary: Binary) -> Mapping[TextPlace, str]:
        """Return where a binary that can open libraries has their names, in plain form."""
        if (key := (binary.symbols.path, binary.plain_texts)) not in self._name_places:
            plain, names = dict(binary.plain_texts), set[str]()
            if self.leads_to_dlopen(binary):
                texts = library_names_in(binary)
                names = {text for text in texts if text in plain or self.names_for(text)}
            places = places_of(binary, names).items()
            self._name_places[key] = {place: plain.get(text, text) for place, text in places}
        return self._name_places[key]

    def leads_to_dlopen(self, binary: Binary) -> bool:
        """Return whether it calls dlopen, or a library below it does, as for SDL_LoadObject."""
        binaries, seen = [binary], set[str]()
        for each in binaries:
            if each.symbols.uses_dlopen:
                return True
            names = {*map(without_hash, each.needed)} - seen
            seen |= names
            binaries += (found.binary for found in map(self.needed_as, names) if found)
        return False

    def _code_with_plain_names(self, library: Library, binary: Binary) -> str | None:
        """The hash of a file's code, with the library's own text where a private name may be."""
        plain, symbols = self.name_places(library.binary), binary.symbols
        if not plain or texts_at(binary, plain).keys() != plain.keys():
            return ""
        with temporary_folder() as folder:
            clone(symbols.path, copy := folder / "copy")
            with open_image(str(copy), symbols.label, writable=True) as image:
                write_texts(image, plain)
            return code_hash(str(copy), symbols.label)

    def _interface(self, binary: Binary, ignored: frozenset[bytes]) -> object:
        def lasting_name(name: str) -> str:
            plain = without_hash(basename(name))
            plain = self._served_by.get(plain, plain)
            library = self.needed_as(plain) or self._linked_to_as(plain)
            return without_hash(library.name) if library else library_stem(plain)

        exports, imports = binary.symbols.exports, binary.symbols.imports
        versioned = {version: names - ignored for version, names in exports.versioned.items()}
        return (
            exports.names - ignored,
            {public_version(version): names for version, names in versioned.items() if names},
            set(map(public_version, binary.defined_versions)),
            {
                (each.name, public_version(each.version or ""), each.weak)
                for each in imports
                if each.name not in ignored
            },
            set(map(lasting_name, binary.needed)),
            binary.interpreter,
        )

    def _linked_to_as(self, name: str) -> Library | None:
        """A library may be a plugin too, through a link. Its private name then follows the link."""
        targets = filter(None, map(self.at, self._links.get(name, ())))
        return next((each for each in targets if each.name in self.distinct), None)

    @cached_property
    def _links(self) -> dict[str, list[str]]:
        entries = self._tree.entries.items()
        return grouped((basename(path), path) for path, entry in entries if entry.kind == "link")

    def _preferred(self, found: Mapping[str, Library]) -> list[str]:
        """Declared names first, then link names, then SONAMEs."""
        ranks = {name: rank for rank, name in enumerate(self._declared)}

        def rank(name: str) -> tuple[int, bool, bool]:
            own = found[name].name
            return ranks.get(name, len(ranks)), name != library_stem(own), name != own

        return sorted(found, key=rank)

    def _named(self, found: Mapping[str, Library]) -> dict[str, Library]:
        """Give a file name to each library whose SONAME does not tell it from the others."""
        by_content: dict[str, Library] = {}
        taken: set[str] = set()
        for name in self._preferred(found):
            library = found[name]
            if library.entry.value in by_content:
                continue
            # Plugins that were all linked with one SONAME are still different libraries.
            is_other = name in self._declared and library_stem(name) != library_stem(library.name)
            namesake = found.get(library.name)
            clashes = library.name in taken or (
                namesake is not None and namesake.entry.value != library.entry.value
            )
            if not library.binary.soname or (is_other and clashes):
                library = library._replace(name=name)
            by_content[library.entry.value] = library
            taken.add(library.name)
        return {name: by_content[library.entry.value] for name, library in found.items()}


def successors(old: Libraries, new: Libraries) -> dict[str, str]:
    """Return which library of `new` continues each of `old`: the same name, or a new SONAME."""
    pairs = {name: name for name in old.distinct if name in new.distinct}
    added = dict.fromkeys(name for name in new.distinct if name not in old.distinct)
    by_file = grouped((each.name, new[name].name) for name, each in old.items() if name in new)
    by_stem = grouped((library_stem(name), name) for name in added)
    # Of several generations, the one that the link name leads to has the first claim.
    linked = {library.name for name, library in old.items() if name == library_stem(name)}
    for name in sorted(old.distinct.keys() - pairs.keys(), key=lambda n: (n not in linked, n)):
        candidates = (*by_file.get(name, ()), *by_stem.get(library_stem(name), ()))
        if heir := next(filter(added.__contains__, candidates), None):
            pairs[name] = heir
            del added[heir]
    return pairs


@lru_cache(maxsize=256)
def _code_hash(file: str, label: str, fingerprint: str) -> str | None:
    """`fingerprint` only keys the cache."""
    return code_hash(file, label)
