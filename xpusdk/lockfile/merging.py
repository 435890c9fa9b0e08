"""Settle a merge conflict that lies only among the tables that xpusdk writes."""

from __future__ import annotations

import re

from xpusdk.errors import XpusdkError
from xpusdk.lockfile import edit
from xpusdk.lockfile.model import Lockfile, oldest_glibc
from xpusdk.lockfile.read import parse

# With git's `diff3` style, the common ancestor stands in the middle.
_CONFLICT = re.compile(
    r"^<{7}[^\n]*\n(.*?)(?:^\|{7}[^\n]*\n.*?)?^={7}\r?\n(.*?)^>{7}[^\n]*(?:\n|\Z)",
    re.MULTILINE | re.DOTALL,
)


def settled(text: str, where: str) -> str:
    """Return the text with the pins of both sides. It is unchanged if the recipes conflict too."""
    if not _CONFLICT.search(text):
        return text
    sides = [_CONFLICT.sub(group, text) for group in (r"\1", r"\2")]
    try:
        ours, theirs = (parse(side, where) for side in sides)
    except XpusdkError:
        return text
    if len({edit.with_pins(side, {}, {}, {}) for side in sides}) > 1:
        return text
    for url in ours.pins.keys() & theirs.pins.keys():
        if ours.pins[url].sha256 != theirs.pins[url].sha256:
            raise XpusdkError(
                "the two branches pin different bytes for one URL",
                where=url,
                hint="the vendor has replaced the archive: keep the pin that you trust, by hand",
            )
    solved = {**theirs.solved, **ours.solved}
    solved |= {key: each for key, each in theirs.solved.items() if not _is_answered(ours, *key)}
    return edit.with_pins(sides[0], {**theirs.pins, **ours.pins}, solved, {})


def _is_answered(lockfile: Lockfile, name: str, arch: str) -> bool:
    component, solution = lockfile.requests.get(name), lockfile.solved.get((name, arch))
    if not (component and component.request and solution):
        return False
    glibc = oldest_glibc(arch, lockfile.distros, lockfile.glibcs)
    return solution.question == component.request.question(component.asked_version, glibc)
