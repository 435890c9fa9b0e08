"""Lockfile text from values. Not by tomlkit, whose style must not shape a wheel's bytes."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from xpusdk.lockfile.model import LOCK_VERSION, Pairs, Pin, Step, Usage
from xpusdk.lockfile.plan import FIELD_OFF, Archive, Plan

_LONG = 80


def key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else value(name)


def value(item: object) -> str:
    if isinstance(item, Mapping):
        inner = ", ".join(f"{key(name)} = {value(each)}" for name, each in item.items())
        return f"{{ {inner} }}" if inner else "{}"
    if isinstance(item, list | tuple):
        return f"[{', '.join(map(value, item))}]"
    # JSON's strings, numbers and booleans are TOML's too.
    return json.dumps(item, ensure_ascii=False)


def table(header: str, *, wrapped: bool = False, **values: Any) -> str:
    """Keys whose value is None are left out. If `wrapped`, a long list has an item a line."""
    lines = [header] if header else []
    for name, item in values.items():
        if item is None:
            continue
        text = value(item)
        if wrapped and isinstance(item, tuple) and len(text) > _LONG:
            text = "[\n" + "".join(f"    {value(each)},\n" for each in item) + "]"
        lines.append(f"{name.replace('_', '-')} = {text}")
    return "".join(f"{line}\n" for line in lines)


def pin_table(url: str, pin: Pin) -> str:
    return table(f"[pins.{value(url)}]", sha256=pin.sha256, size=pin.size, tree=pin.tree)


def step_tables(step: Step) -> str:
    """The step with no condition. Each copy gets a table, so that their order is kept."""
    parts: list[dict[str, Any]] = [
        {"remove": step.remove or None},
        *(
            {"copy": {glob: folder}, "follow_symlinks": step.follow_symlinks or None}
            for glob, folder in step.copy
        ),
        {"symlink": dict(step.symlink) or None, "search_path": dict(step.search_path) or None},
    ]
    return "".join(
        table("[[steps]]", component=step.component, **part) for part in parts if any(part.values())
    )


def recipe_of(plan: Plan) -> str:
    """A lockfile that has this one plan, and nothing of how the original was written."""
    distro, features = plan.selection.distro, sorted(plan.selection.features)
    pins = {archive.url: archive.pin for archive in plan.archives.values() if archive.pin}
    sections = [
        table(
            "",
            lock_version=LOCK_VERSION,
            default_distro=distro,
            library_dirs=plan.library_dirs,
            distros={distro: {"arch": plan.arch}},
            features={name: {"default": True} for name in features},
        ),
        "[components]\n",
        *map(_component, plan.archives.values()),
        *map(step_tables, plan.steps),
        _uses(plan.usage),
        _wheel(plan),
        *(pin_table(url, pin) for url, pin in sorted(pins.items())),
    ]
    return "\n".join(sections)


def _component(archive: Archive) -> str:
    return table(
        f"[components.{key(archive.component)}]",
        version=archive.version or None,
        url=archive.url,
        root=None if archive.root is None else archive.root or ".",
        format=archive.format,
        expect=archive.expect or None,
        license_files=archive.license_files,
    )


def _grouped(pairs: Pairs) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, item in pairs:
        groups.setdefault(name, []).append(item)
    return groups


def _uses(usage: Usage) -> str:
    symbols = _grouped(tuple((name, each) for name, listed in usage.dlopen for each in listed))
    values: dict[str, Any] = usage._asdict() | {
        "dlopen": {name: symbols.get(name, []) for name, _ in usage.dlopen},
        "wheel_files": _grouped(usage.wheel_files),
        "served_by": dict(usage.served_by),
    }
    return table("[[uses]]", **{name: item for name, item in values.items() if item})


def _wheel(plan: Plan) -> str:
    layout = plan.layout
    fields = {
        name: {"component": field.component}
        for name, field in layout.version_fields.items()
        if plan.version_fields[name] != FIELD_OFF
    }
    return table(
        "[wheel]",
        library_dir=layout.library_dir,
        version_module=layout.version_module,
        version_fields=fields or None,
        repair_search_paths=layout.repair_search_paths or None,
        keep_search_paths=layout.keep_search_paths or None,
    )
