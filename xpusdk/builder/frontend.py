"""Build a project's wheels, one for each Python that needs its own."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from xpusdk.builder.build_folders import in_the_copy
from xpusdk.builder.build_paths import (
    require_no_data_in,
    require_no_library_in,
    without_build_paths,
)
from xpusdk.builder.build_system import BuildSystem, build_system_of, read_pyproject
from xpusdk.builder.clean import CleanBuild, Workshop, clean_build
from xpusdk.builder.environment import prepended
from xpusdk.builder.hooks import Runner, hooks_of, logged
from xpusdk.builder.isolation import new_environment, with_pinned_providers
from xpusdk.builder.missing import way_out
from xpusdk.builder.options import BuildOptions
from xpusdk.builder.requirements import require_pinned_requirements, require_room_for_providers
from xpusdk.builder.target import BuildTarget, Python, pythons_of, target_of
from xpusdk.builder.toolchain import prefix_maps
from xpusdk.errors import XpusdkError
from xpusdk.lockfile.plan import Plan
from xpusdk.lockfile.pythons import allowed_pythons, suits

ConfigSettings = dict[str, str | list[str]]


class BuiltWheel(NamedTuple):
    """A project's own wheel, with no SDK in it."""

    path: Path
    target: BuildTarget


def build_wheels(
    shop: Workshop, plan: Plan, folder: Path, options: BuildOptions
) -> Iterator[BuiltWheel]:
    """Yield the wheels. The oldest Python comes first, so an abi3 wheel serves the later ones."""
    system, names = build_system_of(folder), list[str]()
    pythons = pythons_of(plan, options.python)
    if not options.is_isolated and not options.python:
        pythons = [None]
    for python in pythons:
        if python and any(suits(name, python) for name in names):
            continue
        target = target_of(plan, python, shop.config)
        _require_supported(target.python, folder)
        path = _build_wheel(shop, target, folder, system, options)
        names.append(path.name)
        yield BuiltWheel(path, target)


def backend_requirements(shop: Workshop, target: BuildTarget, folder: Path) -> list[str]:
    """Return what the backend asks for, where it finds only pinned programs."""
    system, python = build_system_of(folder), target.python.executable
    what = f"the backend could not say what it needs on Python {target.python.abi}"
    run = logged(shop.config.report, what, folder)
    with clean_build(shop, target, folder) as build:

        def asked(variables: Mapping[str, str]) -> list[str]:
            with hooks_of(system, build.source, python, variables, run) as backend:
                return list(backend.get_requires_for_build_wheel())

        try:
            # A backend asks for cmake or ninja only if it finds none.
            pinned = os.pathsep.join(map(str, build.programs))
            return asked({**build.variables, "PATH": pinned})
        except XpusdkError:
            # It may need the host's git or shell.
            return asked(build.variables)


def _require_supported(python: Python, folder: Path) -> None:
    """As pip does, refuse before a long build whose wheel this Python could not install."""
    project = read_pyproject(folder).get("project")
    stated = project.get("requires-python") if isinstance(project, dict) else None
    allowed = allowed_pythons(stated if isinstance(stated, str) else None)
    version = re.sub(r"\D*([\d.]*\d).*", r"\1", python.release)
    if not allowed.contains(version):
        raise XpusdkError(
            "the project is for another Python",
            expected=f"Python {allowed}, as pyproject.toml says",
            found=python.release,
            hint="pin one that fits with `xpusdk add python cpython:VERSION`, "
            "or name an interpreter with --python",
        )


def _build_wheel(
    shop: Workshop, target: BuildTarget, folder: Path, system: BuildSystem, options: BuildOptions
) -> Path:
    require_room_for_providers(system.requires, target.plan, target.python.abi, "the build")
    if target.python.folder:
        require_pinned_requirements(system, target)
    settings, out = in_the_copy(_parsed(options.config_settings)), shop.client.store.new_folder()
    run = _build_runner(shop, target, folder)
    with clean_build(shop, target, folder) as build:
        python = target.python.executable
        if options.is_isolated and not target.python.folder and not shop.config.offline:
            python, build = _isolated(shop, target, build, system, settings, folder)
        with hooks_of(system, build.source, python, build.variables, run) as backend:
            wheel = out / backend.build_wheel(str(out), settings)
        store, prefixes = shop.client.store.home, target.python.prefixes
        without_build_paths(wheel, store, build.scratch, prefixes, shop.config.report)
        require_no_library_in(store, build.tree, wheel)
        require_no_data_in(build.tree, wheel, target.plan.usage.unused_paths)
    return wheel


def _build_runner(shop: Workshop, target: BuildTarget, folder: Path) -> Runner:
    advice = partial(way_out, shop.client, shop.project.lockfile, target.plan)
    return logged(shop.config.report, "the project's build failed", folder, advice)


def _isolated(
    shop: Workshop,
    target: BuildTarget,
    build: CleanBuild,
    system: BuildSystem,
    settings: ConfigSettings,
    folder: Path,
) -> tuple[Path, CleanBuild]:
    """Return the Python of a new environment that has the requirements, and the build in it."""
    run = logged(shop.config.report, "the build requirements could not be installed", folder)
    outer = {name: text for name, text in shop.config.environ.items() if name != "PYTHONPATH"}
    isolated = new_environment(build.scratch / "python", target, outer, run)

    def install(requirements: Iterable[str]) -> None:
        if words := list(with_pinned_providers(requirements, target, shop.client)):
            run([*isolated.pip, "install", "--no-compile", "--", *words], outer, build.scratch)

    variables = prepended(build.variables, "PATH", [*build.programs, isolated.python.parent])
    own = shop.config.environ.get("PYTHONPATH", "")
    variables["PYTHONPATH"] = variables.get("PYTHONPATH", "").removesuffix(own).rstrip(os.pathsep)
    if "XPUSDK_LATER_FLAGS" in variables:
        sites = dict.fromkeys(
            build.scratch.glob("python/lib/*/*-packages"), "/python/site-packages"
        )
        variables["XPUSDK_LATER_FLAGS"] += f"\n{prefix_maps(sites)}"
    install(system.requires)
    ask = _build_runner(shop, target, folder)
    with hooks_of(system, build.source, isolated.python, variables, ask) as backend:
        install(backend.get_requires_for_build_wheel(settings))
    return isolated.python, build._replace(variables=variables)


def _parsed(texts: Sequence[str]) -> ConfigSettings:
    """A key that is repeated gets a list, as with pip and build."""
    values: dict[str, list[str]] = {}
    for text in texts:
        key, _, value = text.partition("=")
        values.setdefault(key, []).append(value)
    return {key: each[0] if len(each) == 1 else each for key, each in values.items()}
