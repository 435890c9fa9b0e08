"""Pin a vendor's binary SDK by hash and put it into Python wheels, reproducibly.

The names in `__all__` are the whole public API; docs/reference/api.md describes them.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

__version__ = "0.4.0"

_HOMES = {
    "Note": "events",
    "Progress": "events",
    "Settings": "settings",
    "UsageError": "errors",
    "XpusdkError": "errors",
    "add": "operations.add",
    "bump": "operations.bump",
    "check": "operations.check",
    "check_lock": "operations.lock",
    "clean_store": "operations.store",
    "diff": "operations.diff",
    "environment": "operations.run",
    "fetch": "operations.fetch",
    "init": "operations.init",
    "list_store": "operations.store",
    "lock": "operations.lock",
    "mirror": "operations.mirror",
    "outdated": "operations.outdated",
    "test": "operations.test",
    "verify_store": "operations.store",
    "wheel": "operations.wheel",
}

if TYPE_CHECKING:
    from xpusdk.errors import UsageError as UsageError
    from xpusdk.errors import XpusdkError as XpusdkError
    from xpusdk.events import Note as Note
    from xpusdk.events import Progress as Progress
    from xpusdk.operations.add import add as add
    from xpusdk.operations.bump import bump as bump
    from xpusdk.operations.check import check as check
    from xpusdk.operations.diff import diff as diff
    from xpusdk.operations.fetch import fetch as fetch
    from xpusdk.operations.init import init as init
    from xpusdk.operations.lock import check_lock as check_lock
    from xpusdk.operations.lock import lock as lock
    from xpusdk.operations.mirror import mirror as mirror
    from xpusdk.operations.outdated import outdated as outdated
    from xpusdk.operations.run import environment as environment
    from xpusdk.operations.store import clean_store as clean_store
    from xpusdk.operations.store import list_store as list_store
    from xpusdk.operations.store import verify_store as verify_store
    from xpusdk.operations.test import test as test
    from xpusdk.operations.wheel import wheel as wheel
    from xpusdk.settings import Settings as Settings
else:
    __all__ = [*_HOMES, "__version__"]

    def __getattr__(name: str) -> object:
        """Import on first use, so that a quick command doesn't pay for the others."""
        if name not in _HOMES:
            raise AttributeError(f"module 'xpusdk' has no attribute {name!r}")
        return getattr(importlib.import_module(f"xpusdk.{_HOMES[name]}"), name)
