"""`xpusdk init`"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from xpusdk.errors import XpusdkError, explained_os_errors
from xpusdk.lockfile import edit
from xpusdk.lockfile.bumps import changes_for
from xpusdk.lockfile.model import FILE_NAME
from xpusdk.lockfile.presets import DEFAULT_PRESET, preset_bytes
from xpusdk.lockfile.read import parse
from xpusdk.lockfile.selection import select
from xpusdk.settings import DEFAULTS, Settings


@dataclass(frozen=True)
class InitResult:
    """The lockfile that was written."""

    lockfile: Path
    preset: str


@explained_os_errors()
def init(
    settings: Settings = DEFAULTS,
    *,
    preset: str = DEFAULT_PRESET,
    versions: Mapping[str, str] | None = None,
    urls: Mapping[str, str] | None = None,
) -> InitResult:
    """Write a preset with no pins, and return where. `versions` and `urls` replace its own."""
    recipe, path = preset_bytes(preset).decode(), Path(settings.lockfile or FILE_NAME).absolute()
    if versions or urls:
        lockfile = parse(recipe, preset)
        selection = select(lockfile, settings.distro, {})
        changes = changes_for(
            lockfile, versions or {}, urls or {}, selection, only_its_distro=bool(settings.distro)
        )
        recipe = edit.with_changes(recipe, list(changes))
        parse(recipe, f"{preset}, with the new versions")
    hint = "edit it, or remove it to start anew"
    conflict = XpusdkError("there is a lockfile already", where=path, hint=hint)
    edit.replace(path, None, recipe, conflict)
    return InitResult(lockfile=path, preset=preset)
