"""Which releases of CPython have a symbol. The only module that knows abi3info."""

from __future__ import annotations

import re
from functools import cache

from xpusdk.elf.binary import Binary
from xpusdk.elf.symbols import Import
from xpusdk.sdk.manylinux import symbol_table

PYTHON_API = re.compile(rb"_?Py[A-Z_]\w*")


def is_extension(binary: Binary, path: str) -> bool:
    """Return whether Python can import the file: it exports the function of PEP 489 or PEP 793."""
    *_, folder, file = f"/{path}".split("/")
    name = folder if file.startswith("__init__.") else file.partition(".")[0]
    suffix = f"_{name}".encode() if name.isascii() else b"U_" + name.encode("punycode")
    entries = (prefix + suffix.replace(b"-", b"_") for prefix in (b"PyInit", b"PyModExport"))
    return any(binary.symbols.offer(Import(each)) for each in entries)


def stable_since(name: bytes) -> int | None:
    """Return the minor version of Python 3 whose stable ABI first had the name, if any has."""
    return _stable_abi().get(name)


def exported_since(name: bytes) -> int | None:
    """Return the minor version from which on every release so far exports the name, if any."""
    return _exports().get(name)


def newest_minor() -> int:
    """Return the minor version of the newest Python 3 that is known to exist."""
    return max(_exports().values())


@cache
def _stable_abi() -> dict[bytes, int]:
    import abi3info  # Slow to import, and only abi3 wheels need it.

    items = (*abi3info.FUNCTIONS.items(), *abi3info.DATAS.items())
    return {symbol.name.encode(): item.added.minor for symbol, item in items}


@cache
def _exports() -> dict[bytes, int]:
    rows = symbol_table("python-symbols.txt")
    return {name: minor for (_, minor), names in rows for name in names}
