"""Calls of ctypes or cffi that the test did not run, and that cannot find their library."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from xpusdk.assembler.plan.python_code import PATHS_MODULE
from xpusdk.errors import XpusdkError
from xpusdk.sdk.libraries import is_library_name
from xpusdk.sdk.python_syntax import parsed
from xpusdk.tester.edits import python_edit
from xpusdk.tester.scene import Scene, stem_of
from xpusdk.tester.trace import LibraryRequest

_CALL_BY_NAME = re.compile(r"""\b(CDLL|LoadLibrary|dlopen|find_library)\(\s*b?["']([\w.+-]+)["']""")


def never_reached(
    loads: Sequence[LibraryRequest], scene: Scene
) -> Iterator[tuple[str, XpusdkError]]:
    """Code that the test did not run may ask by name for a library that only a path can find."""
    loaded = {stem_of(load.name) for load in loads if load.path in scene.installation.own}
    files = scene.installation.own
    if not any(is_library_name(each.name) and stem_of(each.name) not in loaded for each in files):
        return
    module = (scene.conditions.library_module or "").replace(".", "/")
    generated = scene.environment.site / f"{module}.py"
    texts = {
        path: path.read_text("utf-8", "replace")
        for path in scene.installation.tested
        if path.suffix == ".py" and path != generated
    }
    sources = {path: text for path, text in texts.items() if not path.stem.endswith(PATHS_MODULE)}
    answers = "".join(text for path, text in texts.items() if path not in sources)
    for path, source in sources.items():
        for name, function in _names_asked_in(source):
            # The generated module cannot answer for the `ffi` of a module that cffi has written.
            if (function != "dlopen" or "FFI(" in source) and f"{name!a}:" in answers:
                continue
            shipped = scene.shipped(name)
            is_unused = shipped and stem_of(name) not in loaded
            if is_unused and not _may_know_a_path(source, sources.values(), shipped, scene):
                what = f"{scene.shown(path)} asks for {name} by name, and cannot find it that way"
                yield name, XpusdkError(what, hint=python_edit(name, scene))


def _names_asked_in(source: str) -> Iterator[tuple[str, str]]:
    if not _CALL_BY_NAME.search(source):
        return
    # Parsed, so that comments and docstrings do not count.
    for call in (node for node in ast.walk(parsed(source)) if isinstance(node, ast.Call)):
        if found := _CALL_BY_NAME.match(ast.unparse(call).removeprefix(_owner_of(call))):
            yield f"lib{found[2]}.so" if found[1] == "find_library" else found[2], found[1]


def _owner_of(call: ast.Call) -> str:
    return f"{ast.unparse(call.func.value)}." if isinstance(call.func, ast.Attribute) else ""


def _may_know_a_path(
    source: str, sources: Iterable[str], files: Iterable[Path], scene: Scene
) -> bool:
    """Whether the name may be only a second choice, or that of a file loaded by its path before."""
    module = (scene.conditions.library_module or "").rpartition(".")[2]
    signs = [rf"""["'/]{re.escape(each.parent.name)}["'/]""" for each in files]
    if module:
        signs.append(rf"(from|import) .*\b{re.escape(module)}\b")
    is_named = any(re.search("|".join(signs), each) for each in sources)
    return is_named or re.search(r"__file__|__path__|resources", source) is not None
