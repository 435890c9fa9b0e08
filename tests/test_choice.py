"""The plugin that keeps the quick run and CI short must lose no test."""

import re
import sys
from pathlib import Path

import pytest

from support.commands import ROOT, run

TESTS = """
import pathlib, pytest

@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("case", "abc")
def test_cases(case): pass

def test_with_a_tool():
    if not pathlib.Path("tool").exists():
        pytest.skip()

def test_for_aarch64(): pass
"""


def passed(*options):
    command = [sys.executable, "-m", "pytest", "-c", ROOT / "pyproject.toml", "--rootdir=.", "-rp"]
    more = ["-o", f"pythonpath={ROOT / 'tests'}", "--passed=log", "test_some.py"]
    return re.findall(r"PASSED \S*::test_(\S+)", run(*command, *more, *options).stdout)


@pytest.mark.slow
def test_the_second_run_takes_all_that_the_first_has_left():
    Path("test_some.py").write_text(TESTS)
    assert passed("-m", "not slow") == ["cases[a]", "cases[b]", "for_aarch64"]
    Path("tool").touch()
    assert passed() == ["cases[c]", "with_a_tool", "for_aarch64"]
