"""The edit that gives a wheel a library that it lacks."""

from __future__ import annotations

import os
import shlex

from xpusdk.sdk.libraries import without_hash
from xpusdk.tester.scene import Scene, is_declared, is_from_python, stem_of
from xpusdk.tester.trace import LibraryRequest


def edit_for(load: LibraryRequest, scene: Scene) -> str:
    """Return the change that gives the wheel this library."""
    name = os.path.basename(load.name)
    if load.how == "searched" and scene.shipped(f"lib{name}"):
        name = f"lib{name}"
    if is_from_python(load, scene):
        steps = python_edit(name, scene)
    elif scene.shipped(name) and load.how == "opened":
        steps = f'the wheel has its own {name}. Add `dlopen = {{ "{name}" = [] }}` under [[uses]]'
    elif scene.shipped(name):
        steps = (
            f'the wheel has its own {name}. Add `private = ["{stem_of(name)}*"]` under [[uses]], '
            "and let `xpusdk wheel` patch the file that needs it"
        )
    else:
        line = f'dlopen = {{ "{name}" = [] }}' if load.how == "opened" else f'link = ["{name}"]'
        steps = f"{_pin_it(name, scene)}add `{line}` under [[uses]]"
    if scene.shipped(name):
        return steps
    glob = f"{name}*" if load.how == "searched" else name
    hint = f'{steps}. If every user has this library, add `host-libraries = ["{glob}"]` instead'
    if scene.conditions.is_foreign:
        hint += f", or pass `--host-library {shlex.quote(glob)}`"
    return hint


def python_edit(name: str, scene: Scene) -> str:
    """Return the change that lets ctypes or cffi find this library in the wheel."""
    module, steps = scene.conditions.library_module, []
    if shipped := scene.shipped(name):
        name = min(without_hash(path.name) for path in shipped)
    else:
        steps.append(f'{_pin_it(name, scene)}add `dlopen = {{ "{name}" = [] }}` under [[uses]]')
    if module is None:
        site = scene.environment.site
        packages = (each.parent for each in scene.installation.tested if each.name == "__init__.py")
        tops = sorted(each.name for each in packages if each.parent == site)
        module = ".".join([*tops[:1], "_libs"])
        steps.append(f'add `library-module = "{module}"` under [wheel]')
    steps.append(f'import {module}, and give ctypes or cffi `{module}.path("{name}")`')
    return "; ".join(steps)


def _pin_it(name: str, scene: Scene) -> str:
    if is_declared(name, scene):
        return ""
    return f"unless a pinned package has {name}, pin one with `xpusdk add`; "
