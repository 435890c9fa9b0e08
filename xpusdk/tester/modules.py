"""The modules that a test imports: the top-level packages, and each one that loads a binary."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from xpusdk.assembler.plan.python_code import PATHS_MODULE, opens_libraries
from xpusdk.elf.binary import read_binary
from xpusdk.elf.image import DamagedElfError
from xpusdk.sdk.libraries import library_stem
from xpusdk.sdk.python_api import is_extension
from xpusdk.sdk.python_syntax import parsed
from xpusdk.text import raw

_MODULE_FILE = re.compile(r"(\w+)(\.py|(?:\.[^.]+)?\.so)")
# Some wheels have these by mistake. They are programs, and nobody imports them.
_PROGRAMS = ("__main__", "setup", "conftest")


def modules_of(files: Iterable[Path], site: Path, libraries: Sequence[str] = ()) -> list[str]:
    """Return their dotted names. A package comes before the modules in it.

    `libraries` are the pinned ones, which a module may open as it is imported.
    """
    packages: set[tuple[str, ...]] = set()
    others: set[tuple[str, ...]] = set()
    for path in files:
        found = _MODULE_FILE.fullmatch(path.name)
        if not found or not path.is_relative_to(site):
            continue
        folders, stem = path.relative_to(site).parts[:-1], found[1]
        if not all(name.isidentifier() for name in folders):
            continue
        if found[2] == ".py" and stem not in _PROGRAMS and _opens_at_import(path, libraries):
            others.add(folders if stem == "__init__" else (*folders, stem))
        if stem == "__init__":
            packages.add(folders)
        elif found[2] == ".py":
            if not folders and stem not in _PROGRAMS:
                others.add((stem,))
        elif _is_extension(path):
            others.add((*folders, stem))
    # In a namespace package, the outermost regular packages are the top-level ones.
    tops = {each for each in packages if not any(each[:n] in packages for n in range(1, len(each)))}
    return [".".join(parts) for parts in sorted(tops | others) if parts]


def _opens_at_import(path: Path, libraries: Sequence[str]) -> bool:
    source = path.read_bytes() if libraries and not path.stem.endswith(PATHS_MODULE) else b""
    stems = (raw(library_stem(name).removesuffix(".so")) for name in libraries)
    if not (opens_libraries(source) and b".so" in source and any(s in source for s in stems)):
        return False
    # Only plain statements count. Any other may be for another system, or have a way out.
    plain = (e for e in parsed(source).body if isinstance(e, ast.Assign | ast.AnnAssign | ast.Expr))
    calls = (node for each in plain for node in ast.walk(each) if isinstance(node, ast.Call))
    return any(opens_libraries(raw(ast.unparse(call.func))) for call in calls)


def _is_extension(path: Path) -> bool:
    try:
        binary = read_binary(os.fspath(path), path.name)
        return binary is not None and is_extension(binary, os.fspath(path))
    except DamagedElfError:
        # The import will say what is wrong with it.
        return not path.name.startswith("lib")
