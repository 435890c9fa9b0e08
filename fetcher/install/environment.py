"""The environment in which compilers, linkers and build systems find an SDK tree."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from xpusdk.errors import XpusdkError
from xpusdk.lockfile.plan import Plan


def build_environment(
    tree: Path, plan: Plan, all_features: Iterable[str], inherited: Mapping[str, str]
) -> dict[str, str]:
    """The variables to set on top of `inherited`."""
    libraries = [str(tree / folder) for folder in plan.library_dirs]
    for folder in (*libraries, *(str(tree / each) for each in plan.usage.include_dirs)):
        if found := re.search(r"[:;]|\$\{?(ORIGIN|LIB|PLATFORM)\b", folder):
            raise XpusdkError(
                f"a search path cannot hold a folder with `{found[0]}` in its name",
                where=folder,
                hint="rename that folder, or choose another with --out",
            )
    paths = {
        "CPATH": [str(tree / folder) for folder in plan.usage.include_dirs],
        "LIBRARY_PATH": libraries,
        "LD_LIBRARY_PATH": libraries,
        "CMAKE_PREFIX_PATH": [str(tree)],
        "PKG_CONFIG_PATH": [str(tree / "pkgconfig")],
    }
    # An empty entry would mean the current folder.
    variables = {
        name: ":".join(filter(None, [*folders, inherited.get(name)]))
        for name, folders in paths.items()
        if folders
    }
    if defines := shlex.join(f"-D{define}" for define in plan.usage.defines):
        variables["CPPFLAGS"] = f"{defines} {inherited.get('CPPFLAGS', '')}".strip()
    on = plan.selection.features
    return {
        **variables,
        "XPUSDK_TREE": str(tree),
        "XPUSDK_DISTRO": plan.selection.distro,
        "XPUSDK_WITH": ",".join(sorted(on)),
        "XPUSDK_WITHOUT": ",".join(sorted(set(all_features) - on)),
    }
