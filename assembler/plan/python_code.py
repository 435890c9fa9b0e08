"""The libraries that a wheel's Python code names, for ctypes or cffi."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from xpusdk.assembler.read.wheel import MAX_TEXT_BYTES, Wheel
from xpusdk.elf.binary import Binary
from xpusdk.sdk.libraries import Library
from xpusdk.sdk.resolved import ResolvedSdk

# The end of the name of the module that tells libraries where they are.
PATHS_MODULE = "_sdk_paths"
_FILE_NAME = re.compile(rb"""["'/]([\w.+-]{1,200}\.so(?:\.\d+)*)["']""")
_WHOLE_TEXT = re.compile(rb"""["']([\w.+-]{1,200})["']""")
_RUNNING_CALL = rb"\b(?:Popen|run|call|check_\w+|which)\("
_FIRST_WORD = re.compile(
    rb"""(?:\[(?:\s*[\w.]+\()?|%s)\s*["']([\w.+-]+)(?:["']\s*[,)]| )""" % _RUNNING_CALL
)
# Outside such a call, a list of one word looks like a subscript.
_ONLY_WORD = re.compile(_RUNNING_CALL + rb"""\s*\[\s*["']([\w.+-]+)["']\s*\]""")
_ASSIGNED_WORD = re.compile(rb"""\w ?= ?(?:[\w.]*Path\()?["']([\w.+-]{1,200})["']""")
_COMPARED_TEXT = re.compile(rb"""[=!]= ?["']\w+["']""")
_SQLITE_ENTRY = re.compile(rb"sqlite3_\w+_init")
_OPENING_CALL = re.compile(rb"\b(CDLL|PyDLL|LoadLibrary|find_library|dlopen)\b")


def python_sources(wheel: Wheel) -> Iterator[tuple[str, bytes]]:
    """Yield each module of the project, by install path."""
    for path, member in wheel.installed.items():
        is_module = path.endswith(".py") and not path.endswith(f"{PATHS_MODULE}.py")
        if is_module and member.size <= MAX_TEXT_BYTES:
            yield path, wheel.read(path) or b""


def links_public_names(own: Iterable[Binary], sdk: ResolvedSdk) -> bool:
    """Return whether the wheel's binaries load the SDK under the names that ctypes asks for."""
    is_linked = any(name in sdk.libraries for each in own for name in each.needed)
    return is_linked and not sdk.plan.usage.private


def named_in(source: bytes, sdk: ResolvedSdk) -> dict[str, Library]:
    """Return the libraries that a module may open, by a name or as the end of a path."""
    return sdk.catalog.named_by(file_names_in(source)) | asked_for_in(source, sdk)


def file_names_in(source: bytes) -> list[str]:
    """Return the names of shared libraries that a module's strings end with."""
    return [name.decode() for name in _FILE_NAME.findall(source)]


def texts_in(source: bytes) -> set[str]:
    """Return a module's strings that are one word."""
    return {text.decode() for text in _WHOLE_TEXT.findall(source)}


def commands_in(source: bytes) -> set[str]:
    """Return the words that a module may run as programs: each starts a list or a call.

    In a list, it may be given to a function that finds the program.
    """
    if not starts_processes(source):
        return set()
    return {name.decode() for name in (*_FIRST_WORD.findall(source), *_ONLY_WORD.findall(source))}


def starts_processes(source: bytes) -> bool:
    """Return whether a module uses subprocess."""
    return re.search(rb"\b(subprocess|Popen)\b", source) is not None


def assigned_words_in(source: bytes) -> set[str]:
    """Return the words that are the value of a variable, or the default of an argument."""
    return {word.decode() for word in _ASSIGNED_WORD.findall(source)}


def opens_libraries(source: bytes) -> bool:
    """Return whether a module has a call of ctypes or cffi that looks for a library."""
    return _OPENING_CALL.search(source) is not None


def sqlite_extensions_in(source: bytes, sdk: ResolvedSdk) -> dict[str, Library]:
    """Return the libraries that a module may give to SQLite by a bare name. It adds `.so`."""
    is_loading = b".load_extension(" in source and b"sqlite" in source.lower()
    if not is_loading or re.search(rb"__file__|__path__|resources", source):
        return {}
    named = sdk.catalog.named_by(text + end for text in texts_in(source) for end in ("", ".so"))
    return {name: each for name, each in named.items() if _is_sqlite_extension(each.binary)}


def _is_sqlite_extension(binary: Binary) -> bool:
    exports = binary.symbols.exports
    return any(map(_SQLITE_ENTRY.fullmatch, exports.names.union(*exports.versioned.values())))


def asked_for_in(source: bytes, sdk: ResolvedSdk) -> dict[str, Library]:
    """Return those that it may ask the system for. `find_library` takes "v" for libv.so."""
    if not opens_libraries(source):
        return {}
    # A text that is only compared, as in `os.name == "nt"`, is not given to the loader.
    texts = texts_in(_COMPARED_TEXT.sub(b"", source))
    if b"find_library" in source or b"cffi" in source:
        texts |= {f"lib{text}.so" for text in texts}
    found = ((text, sdk.libraries.get(text) or _by_stem(text, sdk)) for text in sorted(texts))
    return {text: sdk.catalog.canonical(library) for text, library in found if library}


def asked_for_across(sources: Collection[bytes], sdk: ResolvedSdk) -> dict[str, Library]:
    """Return those that a package may ask for, if one module has the name and another the call."""
    return asked_for_in(b"\n".join(sources), sdk)


def wanted_by(sources: Collection[bytes], sdk: ResolvedSdk, *, is_pure: bool) -> list[Library]:
    """Return the libraries that a package must get, because its modules may ask for them.

    Many dependencies are named like common words, so such a name counts only beside a call.
    """
    wanted = [each for source in sources for each in asked_for_in(source, sdk).values()]
    if is_pure:
        across = asked_for_across(sources, sdk).values()
        wanted += (each for each in across if each.entry.component in sdk.plan.components)
    return list(dict.fromkeys(wanted))


def _by_stem(name: str, sdk: ResolvedSdk) -> Library | None:
    """A package for run time has no link name."""
    if name not in sdk.libraries.stems:
        return None
    return next(each for n, each in sdk.libraries.items() if n.startswith(f"{name}."))
