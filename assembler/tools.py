"""The programs and libraries whose versions shape a wheel's bytes."""

from __future__ import annotations

from functools import cache
from importlib import metadata

from xpusdk import __version__


@cache
def tool_versions() -> dict[str, str]:
    others = {name: metadata.version(name) for name in ("auditwheel", "patchelf", "zlib-ng")}
    return {"xpusdk": __version__, **others}


@cache
def patchelf_path() -> str:
    """The pinned one that was installed with us; never another from PATH."""
    (program,) = (file for file in metadata.files("patchelf") or () if file.name == "patchelf")
    return str(program.locate())
