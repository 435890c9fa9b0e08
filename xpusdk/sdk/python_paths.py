"""Where a package's Python code expects a library's data, as far as its source tells."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from glob import escape
from pathlib import Path
from posixpath import join, normpath
from typing import NamedTuple

from xpusdk.sdk.python_syntax import parsed

# These lead to the same place as their first argument, and then join the others to it.
_JOINERS = {
    *("Path", "PurePath", "join", "joinpath", "str", "fspath"),
    *("abspath", "absolute", "realpath", "resolve", "normpath"),
}


class Expectation(NamedTuple):
    """Python code looks for `folder`, such as share/proj, below the install path `prefix`."""

    folder: str
    prefix: str


def project_sources(project: Path, library_dir: str) -> Iterator[tuple[str, Path]]:
    """Yield the modules of the package that gets the libraries, each with its install path."""
    name = library_dir.partition("/")[0].removesuffix(".libs")
    for site in (project, *sorted(project.glob("*/"))):
        if files := sorted([*site.glob(f"{escape(name)}.py"), *(site / name).rglob("*.py")]):
            yield from ((file.relative_to(site).as_posix(), file) for file in files)
            return


def data_folders(paths: Iterable[str]) -> set[str]:
    """Return the folders, such as share/proj, that hold these paths below a prefix."""
    return {"/".join(path.split("/")[:2]) for path in paths if path.startswith(("share/", "etc/"))}


def expectations(module: str, source: bytes, folders: Iterable[str]) -> Iterator[Expectation]:
    """Yield each of the folders that the module with this install path names from its own place."""
    named = [each for each in sorted(folders) if each.rpartition("/")[2].encode() in source]
    if not named or b"__file__" not in source:
        return
    for path in _paths_built_in(module, source):
        for folder in named:
            prefix, is_named, _ = f"{path}/".partition(f"/{folder}/")
            if is_named and not prefix.startswith((".", "/")):
                yield Expectation(folder, prefix)


def _paths_built_in(module: str, source: bytes) -> list[str]:
    tree = parsed(source)
    variables = {"__file__": module}
    assignments = (node for node in ast.walk(tree) if isinstance(node, ast.Assign | ast.AnnAssign))
    for node in sorted(assignments, key=lambda node: node.lineno):
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if isinstance(target, ast.Name) and (path := _path_of(node.value, variables)):
            variables[target.id] = path
    paths = (_path_of(node, variables) for node in ast.walk(tree))
    return sorted(set(filter(None, paths)))


def _path_of(node: ast.AST | None, variables: dict[str, str]) -> str | None:
    """The install path that an expression gives, if it starts from `__file__`."""
    match node:
        case ast.Name(name):
            return variables.get(name)
        case ast.Attribute(inner, "parent") | ast.Call(
            ast.Attribute(_, "dirname") | ast.Name("dirname"), [inner]
        ):
            return _joined(_path_of(inner, variables), [ast.Constant("..")])
        case ast.BinOp(left, ast.Div(), right):
            return _joined(_path_of(left, variables), [right])
        case ast.BinOp(left, ast.Add(), ast.Constant(str(text))) if text.startswith("/"):
            return _joined(_path_of(left, variables), [ast.Constant(text[1:])])
        case ast.Call(ast.Attribute(owner, name), arguments) if name in _JOINERS:
            if start := _path_of(owner, variables):
                return _joined(start, arguments)
            return _path_of(ast.Call(ast.Name(name), arguments, []), variables)
        case ast.Call(ast.Name(name), [first, *rest]) if name in _JOINERS:
            return _joined(_path_of(first, variables), rest)
    return None


def _joined(start: str | None, parts: Iterable[ast.expr]) -> str | None:
    for part in parts:
        if not (start and isinstance(part, ast.Constant) and isinstance(part.value, str)):
            return None
        start = normpath(join(start, part.value))
    return start
