"""Jobs that run side by side, or are stopped."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.commands import as_json, cli, run
from support.paddle import built_wheel
from support.wheels import make_wheel

# Sends itself a signal just before the Nth of its wheels gets its name.
STOPPED = """
import itertools, os, signal, sys
from xpusdk.cli.main import main
signal.signal(signal.SIGINT, signal.default_int_handler)
number, fatal, renames = int(sys.argv.pop(1)), int(sys.argv.pop(1)), itertools.count(1)
def hook(event, arguments):
    is_draft = event == "open" and "wheelhouse/.xpusdk" in str(arguments[0])
    is_rename = event == "os.rename" and str(arguments[1]).endswith(".whl")
    if (is_draft or is_rename) and next(renames) == fatal:
        os.kill(os.getpid(), number)
sys.addaudithook(hook)
main()
"""


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize(("moment", "published"), [(2, 0), (4, 2)])
def test_a_signal_publishes_all_wheels_or_none(xre4, number, moment, published):
    wheels = [make_wheel(tag=f"cp3{n}-none-linux_x86_64") for n in (10, 11)]
    code = -number if number == signal.SIGKILL else 128 + number
    assert (
        "Traceback"
        not in run(
            sys.executable, "-c", STOPPED, int(number), moment, "wheel", *wheels, code=code
        ).stderr
    )
    if number == signal.SIGKILL:
        assert list(Path("wheelhouse").glob(".xpusdk-*.tmp"))
        Path("wheelhouse/.xpusdk-mine.tmp").touch()
        cli("wheel", *wheels)
        assert [path.name for path in Path("wheelhouse").glob(".*")] == [".xpusdk-mine.tmp"]
    else:
        assert [name.endswith(".whl") for name in os.listdir("wheelhouse")] == [True] * published
        assert os.listdir("store/tmp") == []


@pytest.mark.slow
def test_of_selections_that_race_into_one_wheelhouse_one_wins(xre4):
    wheel, features = built_wheel(), ["bkcl", "xft", "xpti", "rdma"]
    runs = {
        name: subprocess.Popen(["xpusdk", "wheel", "-q", wheel, "--with", name])
        for name in features
    }
    (winner,) = [name for name, process in runs.items() if process.wait() == 0]
    assert winner in as_json("check", *Path("wheelhouse").iterdir())["wheels"][0]["features"]


def test_a_fetch_waits_for_a_command_that_runs_in_the_tree(xre4):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        ["xpusdk", "run", "--", "sh", "-c", "echo up; read x; ls xpu/lib"], **pipes
    ) as job:
        assert job.stdout.readline() == "up\n"
        cli("fetch")
        with subprocess.Popen(
            ["xpusdk", "fetch", "--with", "xft"], stderr=subprocess.PIPE, text=True
        ) as fetch:
            assert "waiting for the commands" in fetch.stderr.readline()
            assert "libxft.so" not in job.communicate("\n")[0]
            assert fetch.wait() == 0
    assert Path("xpu/lib/libxft.so").exists()


def test_mirror_and_diff_ignore_the_distro_variable(xre4):
    env = {"XPUSDK_DISTRO": "kylin"}
    assert len(as_json("mirror", "export", env=env)["added"]) == 20
    shutil.copy(xre4, "old.toml")
    cli("bump", "xhpc=20231215")
    assert "libxpu_blas.so" in cli("diff", "old.toml", env=env).stdout
