"""A build that starts from nothing, and is sealed: what `wheel DIR` and the backend do."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from xpusdk.builder.build_folders import fresh_folders
from xpusdk.builder.environment import Environment, environment_of, prepended
from xpusdk.builder.places import tree_folder
from xpusdk.builder.seal.reads import calls_in, recording, wrap_host_compilers
from xpusdk.builder.seal.verdict import Bounds, require_sealed
from xpusdk.builder.sources import Sources, copy_sources
from xpusdk.builder.target import BuildTarget
from xpusdk.builder.toolchain import prefix_maps
from xpusdk.fetcher.client import Client
from xpusdk.lockfile.plan import Plan
from xpusdk.project import Project
from xpusdk.scratch import temporary_folder
from xpusdk.settings import Config

_FIRST_ZIP_TIME = "315532800"
_NEEDED_BY_PYTHON = re.compile(r"libpython|lib(z|ffi|expat|bz2|lzma)\.so\.")


class Workshop(NamedTuple):
    """What the builds of one command share."""

    project: Project
    config: Config
    client: Client
    # A backend must not take it for a package.
    wheel_dir: Path | None = None


class CleanBuild(NamedTuple):
    """A copy of a project, and the variables to build it with."""

    source: Path
    variables: dict[str, str]
    # The folders of PATH that must stay first.
    programs: tuple[Path, ...]
    # It is removed after the build.
    scratch: Path
    tree: Path


@contextmanager
def clean_build(shop: Workshop, target: BuildTarget, folder: Path) -> Iterator[CleanBuild]:
    """Yield a place to build the project in `folder`. Afterwards, what was read is judged."""
    config, store = shop.config, shop.client.store
    tree = tree_folder(store.home, target.plan)
    with (
        environment_of(shop.project, target, tree, config) as environment,
        store.build_folder(str(folder.resolve())) as scratch,
        # Not in the store, since GCC would cut that path at a space.
        temporary_folder() as records,
    ):
        sources = copy_sources(folder, scratch / "root", config.store, shop.wheel_dir)
        variables = environment.variables | recording(records)
        variables |= _without_history(sources, scratch) | fresh_folders(variables, scratch)
        if target.plan.has_packages:
            variables["XPUSDK_LIBRARIES"] = str(_for_probes(tree, target.plan, scratch))
        programs = environment.programs
        if environment.toolchain:
            variables |= _reproducible(sources, scratch, variables)
        else:
            variables |= wrap_host_compilers(scratch / "compilers", variables)
            variables = prepended(variables, "PATH", [scratch / "compilers"])
            programs = (scratch / "compilers", *programs)
        yield CleanBuild(sources.copy, variables, programs, scratch, tree)
        bounds = _bounds(shop, target, environment, sources, scratch)
        require_sealed(calls_in(records), bounds)


def _without_history(sources: Sources, scratch: Path) -> dict[str, str]:
    (scratch / "tmp").mkdir()
    return {
        "PWD": str(sources.copy),
        "TMPDIR": str(scratch / "tmp"),
        # The store may lie in another repository.
        "GIT_CEILING_DIRECTORIES": str(scratch),
        "GIT_OPTIONAL_LOCKS": "0",
        "CCACHE_DISABLE": "1",
        "CYTHON_FORCE_REGEN": "1",
    }


def _for_probes(tree: Path, plan: Plan, scratch: Path) -> Path:
    """A setup.py may open a library by name. The host's programs must not get conda's, though."""
    (folder := scratch / "libraries").mkdir()
    for library in (path for each in plan.library_dirs for path in (tree / each).glob("*.so*")):
        if not _NEEDED_BY_PYTHON.match(library.name):
            with suppress(FileExistsError):
                (folder / library.name).symlink_to(library)
    return folder


def _reproducible(sources: Sources, scratch: Path, variables: Mapping[str, str]) -> dict[str, str]:
    stand_ins = {scratch: "/build", sources.project: "/source"}
    for depth in range(len(sources.project.parts)):
        stand_ins[[sources.copy, *sources.copy.parents][depth]] = "/source" + "/.." * depth
    return {
        "XPUSDK_FLAGS": prefix_maps(stand_ins),
        # It would be a hash of the file with this machine's search paths still in it.
        "XPUSDK_LINKER_FLAGS": "--build-id=none",
        "SOURCE_DATE_EPOCH": variables.get("SOURCE_DATE_EPOCH") or _FIRST_ZIP_TIME,
        "PYTHONHASHSEED": "0",
    }


def _bounds(
    shop: Workshop, target: BuildTarget, environment: Environment, sources: Sources, scratch: Path
) -> Bounds:
    inside = [environment.tree, scratch, *environment.tools]
    if environment.toolchain:
        inside.append(environment.toolchain)
    near = [sources.checkout, *(site.resolve() for site in target.python.sites)]
    if sources.project.is_relative_to(above := shop.project.path.parent.resolve()):
        near.append(above)
    if not target.python.folder:
        paths = shop.config.environ.get("PYTHONPATH", "").split(":")
        near += [Path(path).resolve() for path in paths if path]
    return Bounds(target.plan, environment.tree, inside, near)
