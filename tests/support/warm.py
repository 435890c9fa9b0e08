"""What the fork server does once, so that no fork of it has to."""

import gc
import importlib
import pkgutil

import xpusdk
from xpusdk.cli import main

for _name in (each.name for each in pkgutil.walk_packages(xpusdk.__path__, "xpusdk.")):
    if "__main__" not in _name:
        importlib.import_module(_name)
for _name in ("auditwheel.policy", "cxxfilt", "httpcore", "pypi_simple", "support.forked"):
    importlib.import_module(_name)

# Typer takes longer to read the commands' signatures than most commands take to run.
_COMMAND = main.get_command(main.app)
main.get_command = lambda app: _COMMAND
# Or a fork's first collection would copy every page.
gc.freeze()
