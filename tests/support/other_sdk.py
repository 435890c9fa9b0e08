"""An SDK made of any files, for cases that the stand-in doesn't have."""

from pathlib import Path

import xpusdk
from standin.archive import write_archive
from support.archives import RECIPE


def pinned_sdk(libraries, uses, *, version="1", lockfile="sdk.lock.toml"):
    files = {f"lib/{name}": data for name, data in libraries.items()}
    write_archive(Path(f"mirror/sdk.example.com/{version}/sdk.tar.gz"), "sdk", files)
    recipe = RECIPE.format(url="https://sdk.example.com/{version}/sdk.tar.gz")
    recipe = recipe.replace('"1"', f'"{version}"').replace("include", "lib")
    Path(lockfile).write_text(
        f'{recipe}\n[wheel]\nlibrary-dir = "paddle/libs"\n\n[[uses]]\n{uses}\n'
    )
    result = xpusdk.lock(xpusdk.Settings(lockfile=lockfile))
    assert result.error is None, result.error
