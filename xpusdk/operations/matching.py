"""Find the flags that select the SDK which a wheel was built with."""

from __future__ import annotations

from xpusdk.assembler import sbom
from xpusdk.assembler.copies import find_copies
from xpusdk.assembler.provenance import signs_of_another_sdk
from xpusdk.assembler.wheel import Wheel
from xpusdk.errors import XpusdkError
from xpusdk.fetcher.store.entries import Store
from xpusdk.lockfile.model import Lockfile
from xpusdk.lockfile.plan import Plan, Selection, flags_for, plans
from xpusdk.project import wheel_layout
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import Tree

_REPLACE = "--replace-sdk puts the selected SDK in its place"


def hint_for_other_sdk(wheel: Wheel, lockfile: Lockfile, selected: Plan, store: Store) -> str:
    """Tries the selections whose archives are in the store; it downloads nothing for a hint."""
    if recorded := sbom.of_wheel(wheel):
        if (
            recorded.selection != selected.selection
            and recorded.selection.distro in lockfile.distros
        ):
            return f"{_flags(lockfile, recorded.selection)} would match it; {_REPLACE}"
        return f"build it again with the pinned SDK; or {_REPLACE}"
    distros = [name for name, arch in lockfile.distros.items() if arch == selected.arch]
    distros.sort(key=lambda name: name != selected.selection.distro)
    trees = {pin: store.tree(pin.sha256) for pin in lockfile.pins.values()}
    untried: dict[str, None] = {}
    for plan in plans(lockfile, distros):
        contents = {name: a.pin and trees[a.pin] for name, a in plan.archives.items()}
        at_hand = {name: tree for name, tree in contents.items() if isinstance(tree, Tree)}
        if len(at_hand) < len(contents):
            if len(flags := flags_for(lockfile, plan.selection)) == 1:
                untried[flags[0]] = None
        elif _matches(wheel, lockfile, plan, at_hand):
            return f"{_flags(lockfile, plan.selection)} would match it; {_REPLACE}"
    others = (
        f"if it was built with other flags, give those ({', '.join(untried)}); " if untried else ""
    )
    return f"{others}else build it again with the pinned SDK; or {_REPLACE}".removeprefix("else ")


def _matches(wheel: Wheel, lockfile: Lockfile, plan: Plan, contents: dict[str, Tree]) -> bool:
    try:
        sdk = ResolvedSdk(plan, contents)
        return not signs_of_another_sdk(wheel, find_copies(wheel, sdk), sdk, wheel_layout(lockfile))
    except XpusdkError:
        return False


def _flags(lockfile: Lockfile, selection: Selection) -> str:
    flags = flags_for(lockfile, selection)
    return f"`{' '.join(flags)}`" if flags else f"the default selection ({selection})"
