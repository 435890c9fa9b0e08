"""Recipes that `xpusdk init` can write: the TOML files in this folder."""

from __future__ import annotations

from pathlib import Path

from xpusdk.errors import UsageError

DEFAULT_PRESET = "paddle-2023.12"
_FOLDER = Path(__file__).parent


def preset_names() -> list[str]:
    """Return the names of the presets."""
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def preset_bytes(name: str) -> bytes:
    """Return a preset's lockfile."""
    if name not in preset_names():
        raise UsageError(
            f"there is no preset `{name}`", hint=f"the presets are {', '.join(preset_names())}"
        )
    return (_FOLDER / f"{name}.toml").read_bytes()


def preset_summaries() -> dict[str, str]:
    """Each preset's first line says what it is."""
    firsts = {name: preset_bytes(name).decode().partition("\n")[0] for name in preset_names()}
    return {name: line.removeprefix("# ") for name, line in firsts.items()}
