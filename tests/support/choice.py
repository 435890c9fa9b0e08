"""Which tests a run takes: a pytest plugin."""

import inspect
import re
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--passed",
        type=Path,
        metavar="FILE",
        help="Add the tests that pass to FILE, and leave out those that it lists already.",
    )


def pytest_configure(config):
    # With workers, the main process gets all their reports.
    if config.option.passed and not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Recorder(config.option.passed.absolute()))


class _Recorder:
    def __init__(self, file):
        self.file, self.passed = file, []

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            self.passed.append(report.nodeid)

    def pytest_sessionfinish(self):
        with self.file.open("a") as file:
            file.writelines(f"{name}\n" for name in self.passed)


# It must come before -m is applied.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    _mark_further_cases_slow(items)
    if (file := config.option.passed) and file.exists():
        passed = set(file.read_text().splitlines())
        items[:] = [each for each in items if each.nodeid not in passed or _gains_from_tools(each)]


def _mark_further_cases_slow(items):
    cases = {}
    for item in items:
        if mark := item.get_closest_marker("quick_cases"):
            cases[item.function] = cases.get(item.function, 0) + 1
            if cases[item.function] > mark.args[0]:
                item.add_marker(pytest.mark.slow)


def _gains_from_tools(item):
    """These pass without the old glibcs and the compiler for ARM, and prove more with them."""
    text = item.name + inspect.getsource(item.function)
    return "loaders" in item.fixturenames or re.search("kylin|aarch64", text) is not None
