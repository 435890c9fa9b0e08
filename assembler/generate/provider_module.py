"""The generated module that finds a provider's libraries in any site folder."""

from __future__ import annotations

from collections.abc import Mapping

from xpusdk.assembler.generate.import_hooks import hooks_for, package_of
from xpusdk.assembler.generate.library_module import needs_first
from xpusdk.assembler.inventory import Inventory, loader_of, provided_files
from xpusdk.assembler.read.wheel import Wheel
from xpusdk.lockfile.model import grouped
from xpusdk.sdk.install_paths import installs_outside_site
from xpusdk.sdk.resolved import ResolvedSdk

PROVIDERS_MODULE = "_sdk_providers"
_SOURCE = '''\
"""Load this package's libraries from other wheels, wherever those are. xpusdk wrote this file."""

import os
import sys

_FILES = [
{files}]


def _load():
    beside = os.path.join(os.path.dirname(globals().get("__file__", "")), {up!a})
    if all(os.path.isfile(os.path.join(beside, file)) for file in _FILES):
        # The search paths of the binaries lead there.
        return
    import ctypes

    for file in _FILES:
        for folder in [beside] + sys.path:
            path = os.path.abspath(os.path.join(folder, file))
            if os.path.isfile(path):
                # If this fails, the import of the extension that needs the file says why.
                ctypes.CDLL(None).dlopen(os.fsencode(path), os.RTLD_LAZY)
                break


_load()
'''


def provider_modules(
    wheel: Wheel, sdk: ResolvedSdk, files: Inventory, generated: Mapping[str, bytes]
) -> dict[str, bytes]:
    """Return the module, and what imports it, for each package. `generated` has other modules."""
    provided = provided_files(sdk)
    # One from an earlier assembly must not keep its old list.
    earlier = [path for path in wheel.installed if path.endswith(f"/{PROVIDERS_MODULE}.py")]
    if not provided and not earlier:
        return {}
    own = (path for path, file in files.items() if file.role == "own" and file.binary)
    users = (path for path in (*own, *earlier) if not installs_outside_site(path))
    loader, modules = loader_of({**provided, **files}), {}
    for package, paths in grouped((package_of(wheel, path) or "", path) for path in users).items():
        loaded = needs_first(loader, (path for path in paths if path in loader.binaries))
        listed = "".join(f"    {path!a},\n" for path in loaded if path in provided)
        if package and (listed or f"{package}/{PROVIDERS_MODULE}.py" in earlier):
            for hook in hooks_for(wheel, PROVIDERS_MODULE, paths, generated):
                modules[hook.module] = _SOURCE.format(files=listed, up=hook.up).encode()
                modules[hook.start] = hook.source
    return modules
