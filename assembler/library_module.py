"""The generated module through which Python code finds the SDK's libraries."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from xpusdk.assembler.inventory import Inventory, loader_of, provided_files
from xpusdk.elf.loader import Loader
from xpusdk.sdk.resolved import ResolvedSdk

_SOURCE = '''\
"""The native libraries of this package. xpusdk wrote this file.

Importing it loads the libraries that come from other wheels, wherever those are installed.
"""

import ctypes
import os
import sys

__all__ = ["load", "path"]

_FILES = {{
{files}}}
_PROVIDED = [
{provided}]


def path(name):
    """Return the file of a library, by any name that it has in the SDK."""
    if name not in _FILES:
        raise LookupError("%r is not one of the libraries: %s" % (name, ", ".join(_FILES)))
    return _installed(_FILES[name])


def load(name):
    """Return the library as a ctypes.CDLL."""
    return ctypes.CDLL(path(name))


def _installed(file):
    # Beside this package first, because that is where the loader looks.
    for folder in [os.path.join(os.path.dirname(globals().get("__file__", "")), {up!a})] + sys.path:
        if os.path.isfile(os.path.join(folder, file)):
            return os.path.abspath(os.path.join(folder, file))
    raise ImportError("%s is not installed; it comes with one of: %s" % (file, {wheels!a}))


def _load_provided():
    # Not ctypes.CDLL, which would fail on a library that takes symbols from its user.
    libc = ctypes.CDLL(None)
    libc.dlopen.restype, libc.dlerror.restype = ctypes.c_void_p, ctypes.c_char_p
    for file in _PROVIDED:
        if not libc.dlopen(os.fsencode(_installed(file)), os.RTLD_LAZY):
            raise ImportError(os.fsdecode(libc.dlerror()))


_load_provided()
'''


def module_source(
    module: str, sdk: ResolvedSdk, places: Mapping[str, str], files: Inventory
) -> str:
    """Return the module's text. `places` has each vendored library's file, by fingerprint."""
    paths = {}
    for name, each in {**sdk.libraries.distinct, **sdk.libraries}.items():
        library = sdk.catalog.canonical(each)
        if path := places.get(library.fingerprint) or sdk.resolver.serving(library).path:
            paths[name] = path
    provided = provided_files(sdk)
    loader = loader_of({**provided, **files})
    roots = [*(p for p in files if p in loader.binaries), *map(paths.get, sdk.declared)]
    order = _needs_first(loader, (path for path in roots if path in loader.binaries))
    return _SOURCE.format(
        files="".join(f"    {name!a}: {path!a},\n" for name, path in sorted(paths.items())),
        provided="".join(f"    {path!a},\n" for path in order if path in provided),
        up="/".join([".."] * module.count(".")),
        wheels=", ".join([*sdk.plan.requirements, "this package"]),
    )


def is_generated(source: bytes) -> bool:
    """Return whether a module is one that xpusdk wrote."""
    return source.startswith(_SOURCE.partition("\n")[0].encode())


def _needs_first(loader: Loader, roots: Iterable[str | None]) -> list[str]:
    """All that the roots load. A library loads more than any that it needs, so it sorts later."""
    loaded = {path for root in roots if root for path in loader.load(root).scope}
    return sorted(loaded, key=lambda path: (len(loader.load(path).scope), path))
