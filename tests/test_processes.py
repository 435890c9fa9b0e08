"""A command that is stopped takes along all that it started."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from support.archives import snapshot
from support.commands import cli
from support.projects import SETUPTOOLS, project, two_versions
from support.wheels import make_wheel

# One waits in the foreground, one ignores SIGTERM, one has lost its parent and its session, and
# one has lost its environment.
FAMILY = """
sh -c 'trap "" TERM; echo $$ >> pids; exec sleep 60' &
(setsid sh -c 'echo $$ >> pids; exec sleep 60' &)
env -i /bin/sh -c 'echo $$ >> pids; while :; do :; done' &
echo $$ >> pids; exec sleep 60
"""
ROUNDS = 2
WHEEL = "dist/paddle-1.0-py3-none-linux_x86_64.whl"
HOOK = "import xpusdk.backend as backend; backend.build_wheel('dist')"


def wait_until(is_done):
    deadline = time.monotonic() + 40
    while not is_done() and time.monotonic() < deadline:
        time.sleep(0.05)
    return is_done()


def is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("command", "number"),
    [
        (["xpusdk", "wheel", ".", "--no-build-isolation"], signal.SIGTERM),
        (["xpusdk", "run", "--json", "--", "sh", "family.sh"], signal.SIGHUP),
        ([sys.executable, "-c", HOOK], signal.SIGTERM),
        (["xpusdk", "wheel", ".", "--no-build-isolation"], signal.SIGKILL),
        (["xpusdk", "test", WHEEL, "--command", "sh {project}/family.sh"], signal.SIGKILL),
    ],
    ids=["wheel", "run", "backend", "wheel-killed", "test-killed"],
)
def test_a_signal_ends_the_build_and_all_that_it_started(vendor, command, number):
    vendor.library()
    vendor.lock()
    project(SETUPTOOLS, ".")
    Path("family.sh").write_text(FAMILY.replace("pids", str(pids := Path("pids").absolute())))
    Path("setup.py").write_text("import os; os.system('sh family.sh')")
    pids.touch()
    make_wheel()
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        # Under nohup, xpusdk would inherit that SIGHUP is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        while len(pids.read_text().split()) < 4:
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
    family = list(map(int, pids.read_text().split()))
    if number == signal.SIGKILL:
        # The watchdog ends them.
        wait_until(lambda: not any(map(is_running, family)))
    left = list(filter(is_running, family))
    for pid in left:
        os.kill(pid, signal.SIGKILL)
    assert (process.returncode, left) == (-number if number == signal.SIGKILL else 128 + number, [])


def processes_that_name(folder):
    found = []
    for file in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if os.fsencode(folder) in file.read_bytes():
                found.append(file.parent.name)
    return found


@pytest.mark.slow
def test_a_build_and_its_test_may_be_stopped_at_any_moment(vendor):
    two_versions(vendor)
    folder = project(SETUPTOOLS)
    (temporary := Path("temporary").absolute()).mkdir()
    before, chance = snapshot(folder), random.Random(4)

    def start():
        return subprocess.Popen(
            ["xpusdk", "wheel", folder, "--no-build-isolation"],
            env={**os.environ, "TMPDIR": str(temporary)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def wheels():
        return [path.read_bytes() for path in Path().glob("wheelhouse/*.whl")]

    cli("fetch")
    began = time.monotonic()
    assert start().wait() == 0
    seconds, expected = time.monotonic() - began, wheels()
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT) * ROUNDS:
        shutil.rmtree("wheelhouse", ignore_errors=True)
        with start() as process:
            time.sleep(chance.uniform(0, seconds))
            process.send_signal(number)
        assert wait_until(lambda: not processes_that_name(temporary))
        assert wheels() in ([], expected)
        assert snapshot(folder) == before
    for left in (*temporary.iterdir(), *Path("store/tmp").iterdir()):
        # Only what has been left for a minute is removed.
        os.utime(left, (0, 0))
    assert start().wait() == 0
    assert wheels() == expected
    assert not [*temporary.glob("xpusdk-*"), *Path("store/tmp").iterdir()]
