"""`xpusdk init`"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from xpusdk.errors import XpusdkError, explained_os_errors
from xpusdk.files import replacing
from xpusdk.lockfile.model import FILE_NAME
from xpusdk.lockfile.presets import DEFAULT_PRESET, preset_bytes
from xpusdk.settings import DEFAULTS, Settings


@dataclass(frozen=True)
class InitResult:
    lockfile: Path
    preset: str


@explained_os_errors()
def init(settings: Settings = DEFAULTS, *, preset: str = DEFAULT_PRESET) -> InitResult:
    """Write a preset's recipe, with no pins."""
    recipe, path = preset_bytes(preset), Path(settings.lockfile or FILE_NAME).absolute()
    if path.exists():
        raise XpusdkError(
            "there is a lockfile already", where=path, hint="edit it, or remove it to start anew"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_bytes(recipe)
    return InitResult(path, preset)
