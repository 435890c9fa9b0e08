"""A lockfile named by a file or by a git revision."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from xpusdk.errors import XpusdkError
from xpusdk.lockfile.model import Lockfile
from xpusdk.lockfile.read import decode, load, parse
from xpusdk.operations.project import lockfile_path
from xpusdk.operations.settings import AnyPath, Settings


def lockfile_at(name: AnyPath, settings: Settings) -> Lockfile:
    """`name` is a file, a revision that holds the project's lockfile, or `REVISION:PATH`."""
    path, revision = Path(name), os.fspath(name)
    if path.exists() and not path.is_dir():
        return load(path)
    folder = Path.cwd()
    if ":" not in revision:
        working = lockfile_path(settings).resolve()
        folder, revision = working.parent, f"{revision}:./{working.name}"
    command = ["git", "cat-file", "blob", "--end-of-options", revision]
    done = subprocess.run(command, cwd=folder, capture_output=True)
    if done.returncode:
        raise XpusdkError(
            f"{name} is neither a file nor a git revision that has the lockfile",
            found=os.fsdecode(done.stderr).strip().partition("\n")[0],
            hint="a shallow clone may lack the revision: fetch it first",
        )
    return parse(decode(done.stdout, revision), revision)
