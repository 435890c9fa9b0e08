"""A build backend (PEP 517 and 660) around another: it fetches before, and assembles after."""

from __future__ import annotations

import functools
import shutil
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import ParamSpec, TypeVar

from pyproject_hooks import HookMissing

from xpusdk.backend.configuration import ConfigSettings
from xpusdk.backend.inner import Build
from xpusdk.backend.providers import added_requirements, require_seen_by_frontend
from xpusdk.cli.console import console
from xpusdk.errors import XpusdkError, explained_os_errors
from xpusdk.files import replacing
from xpusdk.lockfile.model import AssemblyOptions
from xpusdk.processes import exit_on_signals
from xpusdk.scratch import temporary_folder

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]
P = ParamSpec("P")
T = TypeVar("T")
# Beside the metadata: the finished wheel that it was taken from.
_FINISHED = "xpusdk-finished"


def _hook(function: Callable[P, T]) -> Callable[P, T]:
    """A frontend shows the hook's output, so a failure is a message there, and no traceback."""

    @functools.wraps(function)
    def hook(*arguments: P.args, **options: P.kwargs) -> T:
        exit_on_signals()
        try:
            with explained_os_errors():
                return function(*arguments, **options)
        except XpusdkError as error:
            console.print_error(error)
            raise SystemExit(1) from None

    return hook


@_hook
def get_requires_for_build_wheel(config_settings: ConfigSettings = None) -> list[str]:
    """Return what the inner backend needs for a wheel."""
    with (build := Build(config_settings)).inner() as inner:
        return list(inner.get_requires_for_build_wheel(build.passed_on))


@_hook
def get_requires_for_build_sdist(config_settings: ConfigSettings = None) -> list[str]:
    """Return what the inner backend needs for an sdist."""
    with (build := Build(config_settings)).inner() as inner:
        return list(inner.get_requires_for_build_sdist(build.passed_on))


@_hook
def get_requires_for_build_editable(config_settings: ConfigSettings = None) -> list[str]:
    """Return what the inner backend needs for an editable install."""
    with (build := Build(config_settings)).inner_in_place() as inner:
        return list(inner.get_requires_for_build_editable(build.passed_on))


@_hook
def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: ConfigSettings = None
) -> str:
    """Write the wheel's `.dist-info` folder, and return its name."""
    from xpusdk.assembler.read.metadata import with_requirements

    with (build := Build(config_settings)).inner() as inner, suppress(HookMissing):
        # The fallback would leave a wheel with no SDK here, which pip then installs as it is.
        name = inner.prepare_metadata_for_build_wheel(
            metadata_directory, build.passed_on, _allow_fallback=False
        )
        file = Path(metadata_directory, name, "METADATA")
        if added := added_requirements(build.project.lockfile, build.plan):
            file.write_bytes(with_requirements(file.read_bytes(), (), added))
        return name
    finished = Path(metadata_directory, _FINISHED)
    with zipfile.ZipFile(finished / build_wheel(str(finished), config_settings)) as wheel:
        names = [name for name in wheel.namelist() if name.split("/")[0].endswith(".dist-info")]
        wheel.extractall(metadata_directory, names)
    return names[0].split("/")[0]


@_hook
def build_wheel(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    """Build and assemble the wheel, and return its file name."""
    if metadata_directory:
        for finished in Path(metadata_directory).parent.glob(f"{_FINISHED}/*.whl"):
            return _delivered(finished, wheel_directory)
    build = Build(config_settings)
    require_seen_by_frontend(build.plan)
    with temporary_folder() as scratch:
        with build.inner(scratch) as inner:
            built = scratch / inner.build_wheel(str(scratch), build.passed_on, metadata_directory)
        return _delivered(_assembled(built, build), wheel_directory)


@_hook
def build_sdist(sdist_directory: str, config_settings: ConfigSettings = None) -> str:
    """Build the sdist, and return its file name."""
    from xpusdk.backend.sdist import rewrite

    build = Build(config_settings)
    with temporary_folder() as scratch:
        with build.inner() as inner:
            built = scratch / inner.build_sdist(str(scratch), build.passed_on)
        (clean := scratch / "clean" / built.name).parent.mkdir()
        rewrite(built, clean, build.project, build.plan, build.config.store)
        return _delivered(clean, sdist_directory)


@_hook
def build_editable(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    """Build the wheel of an editable install, and return its file name."""
    from xpusdk.backend.editable import complete

    build = Build(config_settings)
    require_seen_by_frontend(build.plan)
    with temporary_folder() as scratch:
        with build.inner_in_place(compiles=True) as inner:
            built = scratch / inner.build_editable(str(scratch), build.passed_on)
        complete(built, build)
        return _delivered(built, wheel_directory)


def _assembled(built: Path, build: Build) -> Path:
    from xpusdk.builder.options import BuildOptions
    from xpusdk.operations.wheel import assemble

    options = AssemblyOptions(
        link=tuple(build.options["link"]),
        plat=".".join(build.options["plat"]) or None,
        allow_isa=max(build.options["allow-isa"], default=None),
    )
    out, python = built.parent / "assembled", build.target.python
    result = assemble([built], build.config, out, options, BuildOptions(), built_by=python)
    return result.wheels[0].path


def _delivered(file: Path, folder: str) -> str:
    """The file appears whole or not at all. As with any backend, it replaces one of its name."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    with explained_os_errors(Path(folder)), replacing(Path(folder, file.name)) as draft:
        shutil.copyfile(file, draft)
    return file.name
