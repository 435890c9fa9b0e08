"""`xpusdk cmake-options`"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from xpusdk.errors import explained_os_errors
from xpusdk.lockfile.model import CMakeOptions
from xpusdk.lockfile.plan import make_plan, version_of
from xpusdk.lockfile.selection import select
from xpusdk.project import open_project
from xpusdk.settings import DEFAULTS, Config, Settings


@dataclass(frozen=True)
class CMakeOptionsResult:
    """The lockfile's [cmake] table, and what a CMake module needs beside it."""

    distro_options: Mapping[str, str]
    feature_options: Mapping[str, str]
    fixed_options: Mapping[str, bool]
    version_variables: Mapping[str, str]
    # All that the lockfile declares.
    features: tuple[str, ...]
    # Those that the selection uses.
    components: tuple[str, ...]
    # Of every component, whether or not the selection uses it.
    versions: Mapping[str, str]


@explained_os_errors()
def cmake_options(settings: Settings = DEFAULTS) -> CMakeOptionsResult:
    """Return what the CMake module needs to know of the lockfile."""
    config = Config(settings)
    lockfile = open_project(config).lockfile
    options = lockfile.cmake or CMakeOptions(distros={}, features={}, fixed={}, versions={})
    selection = select(lockfile, config.distro, config.features)
    return CMakeOptionsResult(
        distro_options=options.distros,
        feature_options=options.features,
        fixed_options=options.fixed,
        version_variables=options.versions,
        features=tuple(lockfile.features),
        components=tuple(make_plan(lockfile, selection).components),
        versions={
            name: version_of(lockfile, name, selection) or "" for name in lockfile.components
        },
    )
