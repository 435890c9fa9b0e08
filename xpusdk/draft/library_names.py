"""Find the names that a build script gives to the linker or to pkg-config.

Many libraries are named like common words, such as edit, form and history. So comments, prose and
the names of variables do not count.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import tomli

from xpusdk.sdk.python_syntax import parsed

# v, libv, libv.so.1, or a module of pkg-config with its version.
_NAME = re.compile(r"(\w[\w.+-]*?)(?:\.a|\.so(?:\.\d+)*)?(?: *[<>=]=? *\d[\w.]*)?")
_FLAG = re.compile(r"(?<![\w-])-l:?(\w[\w.+-]*)")
_PKG_CONFIG = re.compile(r"(?i)pkg[-_]?conf(?:ig)?[)}]?( +--[\w +.<>='\"-]+)")
# A setting or a variable that lists libraries.
_LIST = re.compile(r"(?i).*(lib|libs|library|libraries|deps|modules)")
_SETTING = re.compile(r"(?m)^[ \t]*(?:export +)?([\w-]+)[ \t]*(?:[:+?]?=|:)(.*(?:\n +\w[^=\n]*$)*)")
_CMAKE_COMMENT = re.compile(r"(?s)#\[(=*)\[.*?\]\1\]|#[^\n]*")
_CMAKE_COMMAND = re.compile(r"(\w+)[ \t]*\(([^()]*)\)")
_CMAKE_LINKING = re.compile(
    r"(target_)?link_libraries|find_library|check_library_exists|pkg_(check_modules|search_module)"
)
_MESON_STRING_OR_COMMENT = re.compile(r"'((?:[^'\\\n]|\\.)*)'|#.*")


def libraries_named(file_name: str, text: str) -> set[str]:
    """Return what a script may link, each as `-l` would name it."""
    strings = list(_strings_of(file_name, text))
    commands = (words for each in strings for words in _PKG_CONFIG.findall(each))
    strings += [word for words in commands for word in _words(words)]
    strings += [name for each in strings for name in _FLAG.findall(each)]
    names = {found[1] for found in map(_NAME.fullmatch, strings) if found}
    return names | {name.removeprefix("lib") for name in names}


def _strings_of(file_name: str, text: str) -> Iterable[str]:
    """A string counts if it is one name, or if it holds options of the linker or of pkg-config."""
    if file_name.endswith(".py"):
        return _of_python(text)
    if file_name.endswith(".toml"):
        return _of_toml(text)
    if file_name == "meson.build":
        return _MESON_STRING_OR_COMMENT.findall(text)
    if file_name == "CMakeLists.txt" or file_name.endswith(".cmake"):
        return _of_cmake(text)
    return _of_settings(text)


def _of_python(text: str) -> Iterator[str]:
    pending: list[ast.AST] = [parsed(text)]
    for node in pending:
        match node:
            case ast.Expr(value=ast.Constant()) | ast.keyword(arg="keywords"):
                continue
            case ast.Attribute(value=ast.Constant(value=str(names)), attr="split"):
                yield from _words(names)
            case ast.Constant(value=str(string)):
                yield string
        pending += ast.iter_child_nodes(node)


def _of_toml(text: str) -> Iterator[str]:
    pending: list[tuple[str, object]] = []
    with suppress(tomli.TOMLDecodeError):
        pending += tomli.loads(text).items()
    for key, value in pending:
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += ((key, each) for each in value)
        elif isinstance(value, str) and (_LIST.fullmatch(key) or not _NAME.fullmatch(value)):
            yield value


def _of_cmake(text: str) -> Iterator[str]:
    for name, arguments in _CMAKE_COMMAND.findall(_CMAKE_COMMENT.sub("", text)):
        command, words = name.lower(), _words(arguments)
        is_list = command in ("set", "list") and any(map(_LIST.fullmatch, words[:2]))
        if is_list or _CMAKE_LINKING.fullmatch(command):
            yield from words
        elif command == "find_package" and words:
            yield from (words[0], words[0].lower())
        yield from _FLAG.findall(arguments)


def _of_settings(text: str) -> Iterator[str]:
    """A Makefile, or setup.cfg."""
    text = re.sub(r"(?m)#.*|^;.*", "", text).replace("\\\n", " ")
    for key, value in _SETTING.findall(text):
        if _LIST.fullmatch(key):
            yield from _words(value)
    yield from _FLAG.findall(text)
    yield from (found[0] for found in _PKG_CONFIG.finditer(text))


def _words(text: str) -> list[str]:
    return re.findall(r"""[^\s,;"']+""", text)
