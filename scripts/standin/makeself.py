"""A STAND-IN for makeself's installers, with the two variables that describe the archive."""

from __future__ import annotations


def installer(archive: bytes) -> bytes:
    """Return a script with the archive after it. The script installs nothing."""
    lines = [
        "#!/bin/sh",
        "# Stands in for Makeself",
        'skip="5"',
        f'filesizes="{len(archive)}"',
        "exit 1\n",
    ]
    return "\n".join(lines).encode() + archive
