"""The branches of a project's source that run on Linux."""

import os
import platform
import sys

import pytest

from xpusdk.sdk.python_syntax import for_linux, parsed


@pytest.mark.parametrize(
    "condition",
    [
        "sys.platform == 'darwin'",
        "sys.platform != 'darwin'",
        "'linux' == sys.platform",
        "sys.platform in ('win32', 'cygwin')",
        "sys.platform in ['linux2', 'sunos']",
        "sys.platform not in ['linux', 'darwin']",
        "'win' in sys.platform",
        "'lin' in sys.platform",
        "sys.platform.startswith(('win', 'darwin'))",
        "not sys.platform.startswith('linux')",
        "platform.system() == 'Linux'",
        "os.name == 'nt' and unknown",
        "os.name == 'posix' or unknown",
        "os.name == 'posix' and unknown",
        "os.name == 'nt' or unknown",
        "os.name == 'nt' or platform.system() == 'Darwin'",
        "os.name in ('nt', unknown and 'posix')",
        "not unknown",
    ],
)
def test_the_branches_that_python_can_take_here_are_kept(condition):
    source = f"if {condition}:\r\n    first(\r\n)\r\nelse: second()\r\nafter()".encode()
    modules = {"os": os, "platform": platform, "sys": sys}
    results = {bool(eval(condition, {**modules, "unknown": each})) for each in (True, False)}
    kept = for_linux(source)
    assert (b"first" in kept, b"second" in kept) == (True in results, False in results)
    assert b"after" in kept


def test_source_that_cannot_be_read_is_kept_whole():
    source = b"if os.name == 'nt':\n    print 'old'"
    assert for_linux(source) == source


@pytest.mark.filterwarnings("error")
def test_a_projects_escape_sequence_gives_no_warning():
    assert len(parsed(r"pattern = '\d'").body) == 1
