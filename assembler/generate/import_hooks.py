"""Make a package import a generated module before any of its own code runs."""

from __future__ import annotations

import io
import re
import tokenize
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from xpusdk.assembler.read.wheel import Wheel
from xpusdk.errors import XpusdkError
from xpusdk.sdk.python_api import is_extension

_EXTENSION = re.compile(r"(\w+)(\.(cpython-[^./]+|pypy[^./]+|abi3t?))?\.so")
_LAYOUT = (tokenize.COMMENT, tokenize.NL, tokenize.ENDMARKER)
_WRAPPER = '''\
"""Load the extension module of this name, once its libraries are ready. xpusdk wrote this file."""

import importlib.util
import os
import sys

_file = os.path.join(os.path.dirname(os.path.dirname(__file__)), {file})
_spec = importlib.util.spec_from_file_location(__name__, _file)
sys.modules[__name__] = _module = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_module)
'''


class Hook(NamedTuple):
    """A file that runs first, and the generated module that it imports. These are install paths."""

    start: str
    # The new text of `start`.
    source: bytes
    module: str

    @property
    def up(self) -> str:
        """The way from the generated module's folder to the site."""
        return "/".join([".."] * self.module.count("/"))

    def serves(self, path: str) -> bool:
        """Return whether it runs before the module with this path does."""
        return path.startswith(self.start.removesuffix("__init__.py"))


def hooks_for(
    wheel: Wheel, module: str, paths: Iterable[str], generated: Mapping[str, bytes]
) -> list[Hook]:
    """Return one for each package or single module through which code can reach these files."""
    hooks: dict[str, Hook] = {}
    for path in paths:
        start, name, wrapper = path, f"_{PurePosixPath(path).stem}{module}", None
        if package := package_of(wheel, path):
            start, name = f"{package}/__init__.py", module
            if not _outermost_package(wheel, path):
                wrapper = _WRAPPER.format(file=ascii(PurePosixPath(path).name)).encode()
        if start in hooks or not (start.endswith(".py") and name.isidentifier()):
            continue
        line = f"{'from . ' if '/' in start else ''}import {name}  # xpusdk added this line."
        source = generated.get(start) or wrapper or wheel.read(start) or b""
        place = str(PurePosixPath(start).with_name(f"{name}.py"))
        if place in wheel.installed and not is_generated(wheel, place):
            raise XpusdkError(
                f"the wheel has a {place} of its own, and xpusdk needs that name",
                hint="rename that module",
            )
        hooks[start] = Hook(start, _hooked(start, source, line.encode()), place)
    return list(hooks.values())


def is_generated(wheel: Wheel, path: str) -> bool:
    """Return whether xpusdk wrote this module. One that is no longer needed is left empty."""
    first_line = (wheel.read(path) or b"").partition(b"\n")[0]
    return first_line.endswith(b'xpusdk wrote this file."""') or not wheel.installed[path].size


def package_of(wheel: Wheel, path: str) -> str | None:
    """Return the package that is imported before a file is used, if there can be one."""
    if package := _outermost_package(wheel, path):
        return package
    # A package comes before an extension module of the same name.
    found = _EXTENSION.fullmatch(file := PurePosixPath(path).name)
    if not found or is_compiled_init(path) or path not in wheel.binaries:
        return None
    return path.removesuffix(file) + found[1] if is_extension(wheel.binaries[path], path) else None


def is_compiled_init(path: str) -> bool:
    """Return whether it is an extension that Python runs in place of its `__init__.py`."""
    found = _EXTENSION.fullmatch(PurePosixPath(path).name)
    return found is not None and found[1] == "__init__"


def _outermost_package(wheel: Wheel, path: str) -> str | None:
    """The first whose `__init__.py` runs."""
    for folder in map(str, reversed(PurePosixPath(path).parents[:-1])):
        if f"{folder}/__init__.py" in wheel.installed:
            namesakes = (each for each in wheel.binaries if each.startswith(f"{folder}/__init__."))
            if not any(map(is_compiled_init, namesakes)):
                return folder
    return None


def _hooked(path: str, source: bytes, hook: bytes) -> bytes:
    """The source with the import before its first real statement."""
    if hook in source:
        return source
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
        lines = io.StringIO(source.decode(encoding), newline="").readlines()
        start = _first_statement(lines)
    except (SyntaxError, ValueError, tokenize.TokenError) as error:
        raise XpusdkError(f"{path} is not valid Python", found=str(error)) from None
    if start is None:
        return b"\n".join([*source.splitlines(), hook, b""])
    line, column = start[0] - 1, start[1]
    # After a semicolon, the statement gets a line of its own.
    before, after = lines[line][:column], lines[line][column:]
    lines[line] = "\n".join([*filter(None, [before]), hook.decode(), after])
    return "".join(lines).encode(encoding)


def _first_statement(lines: Iterable[str]) -> tuple[int, int] | None:
    """Skip the docstring and `__future__`. No parser will do: the wheel's Python may be newer."""
    plain = (line.rstrip("\r\n") + "\n" for line in lines)
    statement: list[tokenize.TokenInfo] = []
    for token in tokenize.generate_tokens(lambda: next(plain, "")):
        if token.type == tokenize.NEWLINE or token.string == ";":
            statement = []
        elif token.type not in _LAYOUT:
            statement.append(token)
            is_text = token.type == tokenize.STRING or token.string in ("(", ")")
            words = [each.string for each in statement[:2]]
            if not is_text and words not in (["from"], ["from", "__future__"]):
                return statement[0].start
    return None
