"""Give an editable install what assembling would add, without writing into the project's source."""

from __future__ import annotations

from pathlib import Path

from wheel.wheelfile import WheelFile

from xpusdk.assembler.generate.library_module import module_source
from xpusdk.assembler.generate.paths_module import (
    library_parts,
    lookups_in,
    module_name,
    paths_source,
)
from xpusdk.assembler.generate.version_module import with_fields
from xpusdk.assembler.inventory import File
from xpusdk.assembler.read.metadata import with_requirements
from xpusdk.backend.inner import Build, editable_tree
from xpusdk.backend.providers import added_requirements
from xpusdk.fetcher.client import open_client
from xpusdk.sdk.install_paths import layout_of
from xpusdk.sdk.python_paths import project_sources
from xpusdk.sdk.resolved import ResolvedSdk

_FINDER = """\
import sys
from importlib.machinery import ModuleSpec

# By module: its source, and the version fields to set if the project has that module itself.
GENERATED = {generated!a}
# The libraries must be ready before an extension is loaded, or a module that opens them.
FOLDER, COMPILED, PRELOAD = {folder!a}, {compiled!a}, {preload!a}


def is_the_projects(file):
    # The project's folder may hold the environment, and even Python itself.
    inner = [each + "/" for each in (sys.prefix, sys.base_prefix) if each.startswith(FOLDER)]
    return file.startswith(FOLDER) and not file.startswith(tuple(inner))


class Finder:
    def __init__(self, loader=None):
        self.loader = loader

    def find_spec(self, name, path, target=None):
        global PRELOAD
        if name not in GENERATED and not PRELOAD:
            return None
        # Only those after this one: another editable install's finder asks the others too.
        later = sys.meta_path[sys.meta_path.index(self) + 1 :] if self in sys.meta_path else []
        later = [each for each in later if hasattr(each, "find_spec")]
        own = next(filter(None, (each.find_spec(name, path, target) for each in later)), None)
        if name not in GENERATED:
            origin = getattr(own, "origin", None) or ""
            if name in COMPILED or (origin.endswith(".so") and is_the_projects(origin)):
                exec(PRELOAD, {{}})
                PRELOAD = ""
            return own
        spec = own or ModuleSpec(name, None)
        spec.loader = Finder(spec.loader)
        return spec

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        source, fields = GENERATED[module.__name__]
        if self.loader is None or not fields:
            return exec(source, vars(module))
        self.loader.exec_module(module)
        for field, value in fields.items():
            setattr(module, field + "_version", value)
            setattr(module, field, lambda value=value: value)


sys.meta_path.insert(0, Finder())
"""


def complete(wheel: Path, build: Build) -> None:
    """Add the generated modules and the providers' requirements to an editable wheel."""
    draft = wheel.parent / "complete" / wheel.name
    draft.parent.mkdir()
    added = added_requirements(build.project.lockfile, build.plan)
    with WheelFile(wheel) as old, WheelFile(draft, "w") as new:
        for header in old.infolist():
            data = old.read(header)
            if header.filename == f"{old.dist_info_path}/METADATA":
                data = with_requirements(data, (), added)
            if header.filename != old.record_path:
                new.writestr(header, data)
        # Some backends put the compiled extensions into the wheel itself.
        compiled = [
            module_name(name.partition(".")[0]) for name in old.namelist() if name.endswith(".so")
        ]
        if source := _finder(build, compiled):
            # It sorts last among .pth files, so that its finder comes before the inner backend's.
            name = f"zz_xpusdk_{wheel.name.partition('-')[0].replace('.', '_')}"
            new.writestr(f"{name}.py", source)
            new.writestr(f"{name}.pth", f"import {name}\n")
    draft.replace(wheel)


def _finder(build: Build, compiled: list[str]) -> str | None:
    plan, layout = build.plan, build.plan.wheel
    generated: dict[str, tuple[bytes | str, dict[str, str]]] = {}
    if layout and (module := layout.version_module) and (fields := dict(plan.version_fields)):
        generated[module] = with_fields(None, fields, module), fields
    with open_client(build.config) as client:
        sdk, tree = client.resolve(plan), editable_tree()
        wants_libraries = (layout and layout.library_module) or plan.requirements
        libraries = _library_module(sdk, tree) if wants_libraries else ""
        preload, askers = _paths_module(sdk, tree)
    if layout and layout.library_module:
        generated[layout.library_module] = libraries + preload, {}
    if plan.requirements:
        preload = libraries + preload
    if not generated and not preload:
        return None
    return _FINDER.format(
        generated=generated, folder=f"{Path.cwd()}/", compiled=[*compiled, *askers], preload=preload
    )


def _library_module(sdk: ResolvedSdk, tree: Path) -> str:
    """Its vendored libraries are those of the backend's own tree."""
    places = {each.fingerprint: str(tree / each.path) for each in sdk.resolver.vendored()}
    return module_source("", sdk, places, {})


def _paths_module(sdk: ResolvedSdk, tree: Path) -> tuple[str, list[str]]:
    """Its text, with the tree as the prefix, and the modules that ask for a library by name."""
    libraries = {
        str(tree / each.path): File("library", each.entry, each.binary, origin=each.entry)
        for each in sdk.resolver.vendored()
        if not each.binary.is_program
    }
    layout = layout_of(sdk.plan)
    files = project_sources(Path.cwd(), layout.library_dir)
    sources = ((path, file.read_bytes()) for path, file in files)
    # Whether the build compiles is not known here. An answer too many does no harm.
    lookups = lookups_in(sources, sdk, libraries, is_pure=True)
    lookups = lookups._replace(modules=sorted({p.partition("/")[0] for p in lookups.modules}))
    common = library_parts(sdk, libraries, str(tree) if layout.prefix else None)
    source = paths_source(common, lookups)
    return source, [module_name(path) for path in lookups.modules]
