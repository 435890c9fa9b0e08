"""The facts of an environment are those that `packaging` finds inside it."""

import sys
from pathlib import Path

import pytest
from packaging import markers, tags

from xpusdk.tester.environment import create_environment


@pytest.fixture
def environment():
    return create_environment(Path.cwd(), Path(sys.executable), None)


def test_tags_and_markers_agree_with_packaging(environment):
    taken = list(tags.sys_tags())
    assert environment.python_tags() == {f"{each.interpreter}-{each.abi}" for each in taken}
    assert all(environment.has_platform(each.platform) for each in taken)
    others = ("manylinux_2_99_x86_64", "musllinux_1_2_x86_64", "linux_s390x", "win_amd64")
    assert not any(map(environment.has_platform, others))
    assert environment.markers.items() <= markers.default_environment().items()

    threaded = environment._replace(version=(3, 14), soabi="cpython-314t-x86_64-linux-gnu")
    assert {"cp314-cp314t", "py3-none"} <= threaded.python_tags()
    assert not {"cp314-cp314", "cp310-abi3"} & threaded.python_tags()
