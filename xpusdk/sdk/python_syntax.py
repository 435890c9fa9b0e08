"""Read a project's Python source without running it."""

from __future__ import annotations

import ast
import warnings

_ON_LINUX = {"sys.platform": "linux", "platform.system()": "Linux", "os.name": "posix"}


def parsed(source: str | bytes) -> ast.Module:
    """Return a module's syntax tree. It is empty if this Python cannot read the source."""
    try:
        with warnings.catch_warnings():
            # Such as those about an escape sequence, which are not ours to give.
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def for_linux(source: bytes) -> bytes:
    """Return the source without the lines that run only on other systems."""
    skipped: set[int] = set()
    for node in ast.walk(parsed(source)):
        if isinstance(node, ast.If) and (holds := _holds_on_linux(node.test)) is not None:
            for statement in node.orelse if holds else node.body:
                skipped.update(range(statement.lineno, (statement.end_lineno or 0) + 1))
    lines = enumerate(source.splitlines(), 1)
    return b"\n".join(line for number, line in lines if number not in skipped)


def _holds_on_linux(test: ast.expr) -> bool | None:
    """None means that more than the system decides."""
    match test:
        case ast.UnaryOp(ast.Not(), inner):
            holds = _holds_on_linux(inner)
            return None if holds is None else not holds
        case ast.BoolOp(operator, operands):
            results, deciding = {*map(_holds_on_linux, operands)}, isinstance(operator, ast.Or)
            if deciding in results:
                return deciding
            return None if None in results else not deciding
        case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn() as how], [right]):
            return _compared(_text_of(left), how, _text_of(right) or _texts_of(right))
        case ast.Call(ast.Attribute(owner, "startswith"), [starts]):
            if (text := _text_of(owner)) and (prefixes := _text_of(starts) or _texts_of(starts)):
                return text.startswith(prefixes)
    return None


def _compared(left: str, how: ast.cmpop, right: str | tuple[str, ...]) -> bool | None:
    if not (left and right):
        return None
    holds = left == right if isinstance(how, ast.Eq | ast.NotEq) else left in right
    return holds == isinstance(how, ast.Eq | ast.In)


def _text_of(node: ast.expr) -> str:
    """The value of a string on Linux. It is empty if it is not known."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.Attribute(ast.Name()) | ast.Call(ast.Attribute(ast.Name()), []):
            return _ON_LINUX.get(ast.unparse(node), "")
    return ""


def _texts_of(node: ast.expr) -> tuple[str, ...]:
    items = node.elts if isinstance(node, ast.Tuple | ast.List | ast.Set) else []
    texts = tuple(map(_text_of, items))
    return texts if all(texts) else ()
