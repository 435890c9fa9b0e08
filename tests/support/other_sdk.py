"""An SDK made of any files, for cases that the stand-in doesn't have."""

from pathlib import Path

import xpusdk
from standin.archive import write_archive

RECIPE = """\
lock-version = 1
default-distro = "linux"

[distros]
linux = {{ arch = "x86_64" }}

[components.sdk]
version = "{version}"
url = "https://sdk.example.com/{{version}}/sdk.tar.gz"

[[steps]]
component = "sdk"
copy = {{ "lib/*" = "lib" }}

[wheel]
library-dir = "paddle/libs"

[[uses]]
{uses}
"""


def pinned_sdk(libraries, uses, *, version="1", lockfile="sdk.lock.toml"):
    files = {f"lib/{name}": data for name, data in libraries.items()}
    write_archive(Path(f"mirror/sdk.example.com/{version}/sdk.tar.gz"), "sdk", files)
    Path(lockfile).write_text(RECIPE.format(uses=uses, version=version))
    result = xpusdk.lock(xpusdk.Settings(lockfile=lockfile))
    assert result.error is None, result.error
