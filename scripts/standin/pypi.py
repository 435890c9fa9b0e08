"""Real wheels from PyPI, downloaded once into the checkout's .cache folder."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from xpusdk.files import flocked

CACHE = Path(__file__).parents[2] / ".cache"
PADDLE_2 = "paddlepaddle==2.6.2"
PADDLE_3 = "paddlepaddle==3.3.1"


def real_wheel(requirement: str, python: str = "{}.{}".format(*sys.version_info)) -> Path:
    folder = CACHE / "wheels" / f"{requirement.replace('==', '-')}-{python}"
    folder.mkdir(parents=True, exist_ok=True)
    with flocked(folder / "lock"):
        if not (folder / "done").exists():
            pip = [sys.executable, "-m", "pip", "download", "-qq", "--disable-pip-version-check"]
            options = ["--no-deps", "--only-binary", ":all:", "--python-version", python]
            subprocess.run([*pip, *options, "--dest", folder, requirement], check=True)
            (folder / "done").touch()
    return next(folder.glob("*.whl"))
