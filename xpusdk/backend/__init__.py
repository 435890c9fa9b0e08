"""A build backend (PEP 517 and 660) around another: it fetches before, and assembles after."""

from __future__ import annotations

import functools
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar

from xpusdk.backend.inner import Build, ConfigSettings
from xpusdk.cli.console import console
from xpusdk.errors import XpusdkError, explained_os_errors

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


def _hook(function: Callable[P, T]) -> Callable[P, T]:
    """A frontend shows the hook's output, so a failure is a message there, and no traceback."""

    @functools.wraps(function)
    def hook(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            with explained_os_errors():
                return function(*arguments, **options)
        except XpusdkError as error:
            console.print_error(error)
            raise SystemExit(1) from None

    return hook


@_hook
def get_requires_for_build_wheel(config_settings: ConfigSettings = None) -> list[str]:
    with (build := Build(config_settings)).inner() as inner:
        return list(inner.get_requires_for_build_wheel(build.passed_on))


@_hook
def get_requires_for_build_sdist(config_settings: ConfigSettings = None) -> list[str]:
    with (build := Build(config_settings)).inner() as inner:
        return list(inner.get_requires_for_build_sdist(build.passed_on))


@_hook
def get_requires_for_build_editable(config_settings: ConfigSettings = None) -> list[str]:
    with (build := Build(config_settings)).inner(editable=True) as inner:
        return list(inner.get_requires_for_build_editable(build.passed_on))


@_hook
def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: ConfigSettings = None
) -> str:
    with (build := Build(config_settings)).inner() as inner:
        return inner.prepare_metadata_for_build_wheel(metadata_directory, build.passed_on)


@_hook
def build_wheel(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    from xpusdk.operations.wheel import wheel

    build = Build(config_settings)
    with tempfile.TemporaryDirectory(prefix="xpusdk-") as scratch:
        with build.inner() as inner:
            built = Path(scratch, inner.build_wheel(scratch, build.passed_on))
        if not build.is_assembled_later:
            options, out = build.options, Path(scratch, "out")
            result = wheel(
                [built],
                build.config.settings,
                wheel_dir=out,
                link=options["link"],
                plat=".".join(options["plat"]) or None,
                allow_isa=max(options["allow-isa"], default=None),
            )
            built = result.wheels[0].path
        # The frontend's folder is the frontend's: as any backend does, replace what is there.
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        shutil.move(built, Path(wheel_directory, built.name))
    return built.name


@_hook
def build_sdist(sdist_directory: str, config_settings: ConfigSettings = None) -> str:
    from xpusdk.backend.sdist import add_lockfile

    with (build := Build(config_settings)).inner() as inner:
        name = inner.build_sdist(sdist_directory, build.passed_on)
    add_lockfile(Path(sdist_directory, name), build.project.path)
    return name


@_hook
def build_editable(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    from xpusdk.backend.editable import add_version_module

    with (build := Build(config_settings)).inner(editable=True) as inner:
        name = inner.build_editable(wheel_directory, build.passed_on)
    add_version_module(Path(wheel_directory, name), build.plan)
    return name
