"""Where a wheel's members are installed."""

from __future__ import annotations

import re
from posixpath import dirname

from xpusdk.lockfile.model import WheelLayout
from xpusdk.lockfile.plan import Plan

_IN_SITE = re.compile(r"^[^/]+\.data/(platlib|purelib)/")
_IN_PREFIX = re.compile(r"^[^/]+\.data/data/")


def layout_of(plan: Plan) -> WheelLayout:
    """Return where the SDK goes. A proof holds for any folder, so it needs no [wheel] table."""
    return plan.wheel or WheelLayout("libs")


def usual_prefix(library_dir: str) -> str:
    """Return the `prefix` for a project whose code expects the data nowhere else."""
    return f"{dirname(library_dir) or library_dir}/_sdk"


def install_path(member: str) -> str:
    """Return the path below site-packages. Members that install elsewhere keep their name."""
    return _IN_SITE.sub("", member)


def provided_path(member: str) -> str:
    """Return the same for a provider, whose libraries may be in the environment's own lib/."""
    # site-packages is PREFIX/lib/pythonX.Y/site-packages in every scheme of pip but --target.
    return _IN_PREFIX.sub("../../../", install_path(member))


def installs_outside_site(path: str) -> bool:
    """Return whether it is a script, a header or data, to which no $ORIGIN is sure to lead."""
    return path.partition("/")[0].endswith(".data")
