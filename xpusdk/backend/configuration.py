"""What a project and its frontend ask of the backend: [tool.xpusdk], and the config settings."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tomli

from xpusdk.errors import XpusdkError
from xpusdk.lockfile import rules
from xpusdk.lockfile.table import Table, likely_spelling
from xpusdk.settings import listed

ConfigSettings = Mapping[str, Any] | None
_KEYS = ("distro", "with", "without", "link", "plat", "allow-isa")
_EXAMPLE = 'under [tool.xpusdk], write backend = "setuptools.build_meta" or another backend'


class InnerBackend(NamedTuple):
    """The backend that compiles the project."""

    name: str
    path: tuple[str, ...]


def split_settings(settings: ConfigSettings) -> tuple[dict[str, list[str]], dict[str, Any]]:
    """Return xpusdk's own settings, and those that go to the inner backend."""
    own: dict[str, list[str]] = {key: [] for key in _KEYS}
    others = {}
    for key, value in (settings or {}).items():
        if (name := key.removeprefix("xpusdk.")) in _KEYS:
            own[name] += listed(*([value] if isinstance(value, str) else value))
        elif name != key:
            raise XpusdkError(f"{key} is not a known setting", hint=likely_spelling(name, _KEYS))
        else:
            others[key] = value
    return own, others


def inner_backend() -> InnerBackend:
    """Return what the current folder's pyproject.toml names, once the whole table is valid."""
    try:
        document = tomli.loads(Path("pyproject.toml").read_text("utf-8-sig"))
    except ValueError as error:
        raise XpusdkError("pyproject.toml is not valid TOML", found=str(error)) from None
    problems: list[XpusdkError] = []
    tools = Table(document, "", problems).table("tool")
    table = tools.table("xpusdk")
    table.allow("backend", "backend-path")
    name = table.optional_text("backend", _backend_name)
    if name is None:
        table.complain("backend", "is missing", hint=_misspelled_table(tools) or _EXAMPLE)
    path = table.texts("backend-path", rules.relative_path)
    if problems:
        raise XpusdkError("pyproject.toml is not valid", problems=problems)
    return InnerBackend(name or "", path)


def _backend_name(value: str) -> str | None:
    module, colon, attribute = value.partition(":")
    if module == "xpusdk.backend":
        return "another backend"
    parts = [*module.split("."), *(attribute.split(".") if colon else ())]
    return None if all(map(str.isidentifier, parts)) else "a name such as setuptools.build_meta"


def _misspelled_table(tools: Table) -> str | None:
    import difflib

    close = difflib.get_close_matches("xpusdk", tools.data, n=1)
    return f"rename [tool.{close[0]}] to [tool.xpusdk]" if close and "xpusdk" not in tools else None
