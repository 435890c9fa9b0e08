"""Give an editable install its version module, without writing into the project's source."""

from __future__ import annotations

import tempfile
from pathlib import Path

from wheel.wheelfile import WheelFile

from xpusdk.assembler.version_module import with_fields
from xpusdk.lockfile.plan import Plan

_FINDER = """\
import sys
from importlib.machinery import ModuleSpec

NAME, GENERATED, FIELDS = {name!a}, {generated!a}, {fields!a}


class Finder:
    @classmethod
    def find_spec(cls, name, path, target=None):
        if name != NAME:
            return None
        others = (each for each in sys.meta_path if each is not cls)
        own = next(filter(None, (each.find_spec(name, path) for each in others)), None)
        spec = own or ModuleSpec(name, None)
        cls.loader, spec.loader = spec.loader, cls
        return spec

    @staticmethod
    def create_module(spec):
        return None

    @classmethod
    def exec_module(cls, module):
        if cls.loader is None:
            return exec(GENERATED, vars(module))
        cls.loader.exec_module(module)
        for field, value in FIELDS.items():
            setattr(module, field + "_version", value)
            setattr(module, field, lambda value=value: value)


sys.meta_path.insert(0, Finder)
"""


def add_version_module(wheel: Path, plan: Plan) -> None:
    if not (plan.wheel and (module := plan.wheel.version_module) and plan.version_fields):
        return
    # It sorts last among .pth files, so that its finder is asked before the inner backend's.
    name, fields = f"zz_xpusdk_{module.replace('.', '_')}", dict(plan.version_fields)
    source = _FINDER.format(name=module, generated=with_fields(None, fields, module), fields=fields)
    with tempfile.TemporaryDirectory(dir=wheel.parent) as scratch:
        draft = Path(scratch, wheel.name)
        with WheelFile(wheel) as old, WheelFile(draft, "w") as new:
            for header in old.infolist():
                if header.filename != old.record_path:
                    new.writestr(header, old.read(header))
            new.writestr(f"{name}.py", source)
            new.writestr(f"{name}.pth", f"import {name}\n")
        draft.replace(wheel)
