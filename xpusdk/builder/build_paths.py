"""Take the folders of the build machine out of a built wheel.

Search paths name them so that a step of the build can import the new extension. Text files name
them because a build keeps a record of its own commands.
"""

from __future__ import annotations

import os
import re
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from posixpath import basename, normpath

from wheel.wheelfile import WheelFile

from xpusdk.builder.places import is_in_a_place
from xpusdk.elf.binary import read_binary
from xpusdk.elf.opened_names import places_of
from xpusdk.errors import XpusdkError
from xpusdk.events import Note, Report
from xpusdk.fetcher.store.entries import TOOLS
from xpusdk.scratch import temporary_folder
from xpusdk.sdk.prefix import is_covered
from xpusdk.text import from_raw, raw

# Enough to tell a binary from text.
_HEAD = 4096
_READ_BY_PYTHON = (".py", ".pyi", ".pth")
_FOR_BUILDS = re.compile(r"/(include|cmake|pkgconfig)(/|$)")


def without_build_paths(
    wheel: Path, store: Path, scratch: Path, prefixes: Sequence[Path], report: Report
) -> None:
    """Rewrite the wheel, if it names the store. `prefixes` are those of the build's Python."""
    with zipfile.ZipFile(wheel) as old:
        edited: dict[str, Path] = {}
        left_out = []
        for number, (name, data) in enumerate(_naming(old, store)):
            file = scratch / f"member-{number}"
            if data.startswith(b"\x7fELF"):
                if _write_edited(file, data, name, store):
                    edited[name] = file
            elif (text := _renamed(data, store, scratch, prefixes)) is None:
                continue
            elif "/" in name or name.endswith(_READ_BY_PYTHON):
                file.write_bytes(text)
                edited[name] = file
            else:
                left_out.append(name)
                report(Note(f"left out {name}, which is in no package and names a build folder"))
        if not edited and not left_out:
            return
        with WheelFile(scratch / wheel.name, "w") as new:
            for header in old.infolist():
                if header.filename in edited:
                    new.writestr(header, edited[header.filename].read_bytes())
                elif header.filename not in (new.record_path, *left_out):
                    new.writestr(header, old.read(header))
    shutil.move(scratch / wheel.name, wheel)


def require_no_data_in(tree: Path, wheel: Path, unused: Sequence[str]) -> None:
    """Fail if a built file will look for data in the SDK tree, which no user has."""
    start = re.escape(os.fsencode(tree.resolve()))
    with zipfile.ZipFile(wheel) as built:
        for name, data in _naming(built, tree):
            # In a file of the project's own, other paths are records of the build's flags.
            folder = rb"\w+" if _is_a_program_of(tree, name, data) else rb"share|etc"
            pattern = start + rb"/((?:%s)/[\w.+@/-]{1,200})" % folder
            for path in (normpath(each.decode()) for each in re.findall(pattern, data)):
                is_data = (tree / path).exists() and not _FOR_BUILDS.search(path)
                if is_data and not is_covered(path, unused):
                    raise XpusdkError(
                        f"{name} names {path} by the SDK tree's path, which no user has",
                        hint="let your code find it relative to the package. If the project does "
                        f'without it, add "{path}" to `unused-paths` under [[uses]]',
                    )


def require_no_library_in(store: Path, tree: Path, wheel: Path) -> None:
    """Fail if a built binary will open a library of the SDK by a path of the build."""
    with zipfile.ZipFile(wheel) as built:
        for name, data in _naming(built, store):
            for library in map(basename, _opened_below(store, name, data)):
                if any(tree.glob(f"lib*/{library}")):
                    raise XpusdkError(
                        f"{name} opens {library} by a path of the build, which no user has",
                        hint=f"let your code give dlopen only the name {library}",
                    )


def _opened_below(folder: Path, name: str, data: bytes) -> list[str]:
    """The paths of libraries among a binary's constants. Assembly mends a NEEDED entry."""
    start = re.escape(os.fsencode(folder.resolve()))
    if not (found := re.findall(start + rb"/[\w.+@/-]{1,999}\.so(?:\.\d+)*(?=\0)", data)):
        return []
    with temporary_folder() as scratch:
        (file := scratch / "binary").write_bytes(data)
        binary = read_binary(str(file), name)
        if not (binary and binary.symbols.uses_dlopen):
            return []
        return sorted(places_of(binary, {*map(from_raw, found)}).values())


def _is_a_program_of(tree: Path, name: str, data: bytes) -> bool:
    """Whether the build has copied one of the tree's compiled programs."""
    program = tree / "bin" / basename(name)
    return data.startswith(b"\x7fELF") and program.is_file() and program.read_bytes() == data


def _naming(wheel: zipfile.ZipFile, folder: Path) -> Iterator[tuple[str, bytes]]:
    """The ELF files and the text files that hold the folder's path."""
    for header in wheel.infolist():
        with wheel.open(header) as member:
            head = member.read(_HEAD)
            if head.startswith(b"\x7fELF") or b"\0" not in head:
                data = head + member.read()
                if os.fsencode(folder.resolve()) in data:
                    yield header.filename, data


def _renamed(text: bytes, store: Path, scratch: Path, prefixes: Sequence[Path]) -> bytes | None:
    """None if it is no text after all, or names neither the build's folder nor a tool's."""
    tools = re.escape(os.fsencode(store.resolve() / TOOLS)) + rb"/\w+"
    renamed = re.sub(tools, b"/tools", text).replace(os.fsencode(scratch), b"/build")
    if renamed == text or b"\0" in text:
        return None
    for prefix in prefixes:
        renamed = renamed.replace(os.fsencode(prefix / "include/python"), b"/python/include/python")
    return renamed


def _write_edited(file: Path, data: bytes, label: str, store: Path) -> bool:
    """The text is replaced where it stands, as CMake does it, so nothing else in the file moves."""
    file.write_bytes(data)
    entries = binary.search_path if (binary := read_binary(str(file), label)) else ()
    kept = [each for each in entries if not is_in_a_place(each, store)]
    if len(kept) == len(entries):
        return False
    old, new = raw(":".join(entries)), raw(":".join(kept) or "$ORIGIN")
    # The linker may have stored a symbol's name, such as `lib`, as the end of this text.
    end = b"" if old.endswith(b"_") else old.rpartition(b"/")[2][len(new) - len(old) + 1 :]
    file.write_bytes(data.replace(old + b"\0", new.ljust(len(old) - len(end), b"\0") + end + b"\0"))
    return True
