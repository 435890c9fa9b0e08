"""The part of the proof that finds own binaries which use another copy of a pinned library."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from collections.abc import Set as AbstractSet
from posixpath import basename

from xpusdk.assembler.inventory import Inventory
from xpusdk.elf.binary import Binary
from xpusdk.elf.opened_names import messages_in
from xpusdk.errors import XpusdkError
from xpusdk.lockfile import write
from xpusdk.sdk.libraries import library_stem, without_hash
from xpusdk.sdk.resolved import ResolvedSdk

# With fewer names or texts, it may be a wrapper or a replacement.
_FEWEST_IN_COMMON = 20
# The libraries whose objects Python's own modules make: what takes one, and what makes one.
_HELD_BY_PYTHON = {
    "libssl.so": (rb"SSL_(CTX_)?([gs]et_\w+|ctrl)", rb"SSL_(CTX_)?new(_ex)?|BIO_new_ssl\w*"),
    "libsqlite3.so": (rb"sqlite3_(create_|prepare|exec)\w*", rb"sqlite3_open\w*"),
}


def other_copies(sdk: ResolvedSdk, files: Inventory) -> Iterator[XpusdkError]:
    """Yield each binary that has its own copy of a private library, or uses Python's."""
    binaries = {path: f.result for path, f in files.items() if f.result and f.role != "stub"}
    own = {path: each for path, each in binaries.items() if files[path].role == "own"}
    private = {
        name: each
        for path, each in binaries.items()
        if files[path].origin and without_hash(name := basename(path)) != name
    }
    if own and private:
        yield from _compiled_in(own, private, sdk)
        yield from _of_python(own, binaries, private)


def _compiled_in(
    own: Mapping[str, Binary], private: Mapping[str, Binary], sdk: ResolvedSdk
) -> Iterator[XpusdkError]:
    """Many projects bundle the library's source, and use it unless a variable says otherwise."""
    needed = {name for each in own.values() for name in each.needed}
    listed = {sdk.libraries[name].name for name in sdk.usage.link if name in sdk.libraries}
    for name, library in private.items():
        if name in needed or without_hash(name) not in listed:
            continue
        for path, binary in own.items():
            if binary.target.arch == library.target.arch and _holds_a_copy(binary, library):
                yield XpusdkError(
                    f"{path} has its own copy of {without_hash(name)} compiled in",
                    hint="tell the build to use the system's library, often through a variable "
                    "that you set with `env` under [[uses]]. To keep that copy, remove the "
                    "library from `link`",
                )


def _holds_a_copy(binary: Binary, library: Binary) -> bool:
    """A copy that hides its symbols still has the library's messages."""
    return _is_much_of(binary.symbols.exports.names, library.symbols.exports.names) or _is_much_of(
        messages_in(binary), messages_in(library)
    )


def _is_much_of(held: AbstractSet[bytes], offered: AbstractSet[bytes]) -> bool:
    return len(held & offered) >= max(len(offered) / 2, _FEWEST_IN_COMMON)


def _of_python(
    own: Mapping[str, Binary], binaries: Mapping[str, Binary], private: Mapping[str, Binary]
) -> Iterator[XpusdkError]:
    """If nothing in the wheel makes the objects that it works on, they come from Python."""
    for name in private:
        stem = library_stem(without_hash(name))
        if stem not in _HELD_BY_PYTHON:
            continue
        takes, makes = _HELD_BY_PYTHON[stem]
        users = {path: each for path, each in binaries.items() if name in each.needed}
        if any(_imports(each, makes) for each in users.values()):
            continue
        globs = write.value([f"{stem}*"])
        for path in (path for path in users if path in own and _imports(users[path], takes)):
            yield XpusdkError(
                f"{path} takes objects from Python's own {stem}, and another copy cannot use them",
                hint=f"remove it from `link`, and add `host-libraries = {globs}` under [[uses]]. "
                "The wheel then suits only a Python that has the same library",
            )


def _imports(binary: Binary, pattern: bytes) -> bool:
    return any(re.fullmatch(pattern, each.name) for each in binary.symbols.imports)
