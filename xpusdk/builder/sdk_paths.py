"""The environment in which compilers, linkers and build systems find an SDK tree."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from glob import glob
from itertools import filterfalse
from pathlib import Path
from posixpath import dirname

from xpusdk.errors import XpusdkError
from xpusdk.lockfile.plan import Plan

_UNSEARCHABLE = re.compile(r"[:;]|\$\{?(ORIGIN|LIB|PLATFORM)\b")


def sdk_variables(
    tree: Path, plan: Plan, all_features: Iterable[str], inherited: Mapping[str, str]
) -> dict[str, str]:
    """Return the variables to set on top of `inherited`, once the tree is complete."""
    # An empty entry would mean the current folder.
    variables = {
        name: ":".join(filter(None, [*map(str, folders), inherited.get(name)]))
        for name, folders in _search_paths(tree, plan).items()
        if folders
    }
    if defines := shlex.join(f"-D{define}" for define in plan.usage.defines):
        variables["CPPFLAGS"] = f"{defines} {inherited.get('CPPFLAGS', '')}".strip()
    if flags := _link_flags(tree, plan):
        variables["LDFLAGS"] = f"{flags} {inherited.get('LDFLAGS', '')}".strip()
    on = plan.selection.features
    return {
        **variables,
        **{name: value.replace("{tree}", str(tree)) for name, value in plan.usage.env},
        "XPUSDK_TREE": str(tree),
        "XPUSDK_DISTRO": plan.selection.distro,
        "XPUSDK_WITH": ",".join(sorted(on)),
        "XPUSDK_WITHOUT": ",".join(sorted(set(all_features) - on)),
    }


def require_searchable(tree: Path, plan: Plan) -> None:
    """Fail if a folder of the tree has a name that a search path cannot hold."""
    for folder in (str(tree / each) for each in (*plan.library_dirs, *plan.usage.include_dirs)):
        if found := _UNSEARCHABLE.search(folder):
            raise XpusdkError(
                f"a search path cannot hold a folder with `{found[0]}` in its name",
                where=folder,
                hint="rename that folder, or choose another with --out",
            )


def _link_flags(tree: Path, plan: Plan) -> str:
    """The host often has conda's libraries too, and -L outranks LIBRARY_PATH."""
    if not plan.has_packages:
        return ""
    return run_path_flags(link_folders(tree, plan))


def link_folders(tree: Path, plan: Plan) -> list[Path]:
    """Return the library folders, and then those of plugins, which a project may link too."""
    patterns = (f"{each}/lib*.so" for each in plan.usage.prefix_files)
    plugins = {dirname(path) for each in patterns for path in glob(each, root_dir=tree)}
    folders = (*plan.library_dirs, *sorted(filterfalse(_UNSEARCHABLE.search, plugins)))
    return [tree / folder for folder in dict.fromkeys(folders)]


def run_path_flags(folders: Iterable[Path]) -> str:
    """Return the linker flags that let a binary find these folders with no variable set."""
    # -Wl would split a folder's name at a comma.
    return shlex.join(w for each in folders for w in (f"-L{each}", "-Xlinker", f"-rpath={each}"))


def _search_paths(tree: Path, plan: Plan) -> dict[str, Sequence[Path | str]]:
    libraries = [tree / folder for folder in plan.library_dirs]
    own_configs = (folder / "pkgconfig" for folder in (*libraries, tree / "share"))
    # A conda prefix has its own libssl, libcurl and libtinfo, which would break the host's tools.
    # So only what the build links is told where they are.
    at_run_time = "LD_RUN_PATH" if plan.has_packages else "LD_LIBRARY_PATH"
    # pkgconf prints no -I or -L for a folder that these variables spell as a package's .pc does.
    end = "/" if plan.has_packages else ""
    return {
        "CPATH": [f"{tree / folder}{end}" for folder in plan.usage.include_dirs],
        "LIBRARY_PATH": [f"{folder}{end}" for folder in link_folders(tree, plan)],
        at_run_time: libraries,
        "CMAKE_PREFIX_PATH": [tree],
        "PKG_CONFIG_PATH": [tree / "pkgconfig", *filter(Path.is_dir, own_configs)],
        "PATH": [*filter(Path.is_dir, [tree / "bin"])],
    }
