"""`xpusdk init`"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from xpusdk.errors import XpusdkError, explained_os_errors
from xpusdk.lockfile import edit
from xpusdk.lockfile.model import FILE_NAME
from xpusdk.lockfile.presets import DEFAULT_PRESET, preset_bytes
from xpusdk.settings import DEFAULTS, Settings


@dataclass(frozen=True)
class InitResult:
    """The lockfile that was written."""

    lockfile: Path
    preset: str


@explained_os_errors()
def init(settings: Settings = DEFAULTS, *, preset: str = DEFAULT_PRESET) -> InitResult:
    """Write a preset's recipe, with no pins."""
    recipe, path = preset_bytes(preset), Path(settings.lockfile or FILE_NAME).absolute()
    hint = "edit it, or remove it to start anew"
    conflict = XpusdkError("there is a lockfile already", where=path, hint=hint)
    edit.replace(path, None, recipe.decode(), conflict)
    return InitResult(lockfile=path, preset=preset)
