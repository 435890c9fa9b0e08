"""Runs that end badly, each followed by one that must succeed."""

import itertools
import resource
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import xpusdk
from support.archives import entry, link, noise, pin, sdk_archive, snapshot, tar
from support.commands import cli, fails, run
from support.server import scripted_server

# Dies with no clean-up just before its Nth change to the file system.
DOOMED_FETCH = """
import itertools, os, sys, xpusdk, xpusdk.fetcher.tree.update, xpusdk.fetcher.download.transfer
steps = itertools.count(1)
def hook(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    changes = event[3:] in ("rename", "mkdir", "remove", "rmdir", "symlink", "truncate")
    if (writes or changes) and next(steps) == int(sys.argv[1]):
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
xpusdk.fetch()
"""


@pytest.mark.parametrize("next_run", ["old", "new"])
@pytest.mark.slow
def test_fetch_killed_at_every_step(next_run):
    versions = {
        "old": tar(entry("sdk/include/a/b.h", b"1"), entry("sdk/include/c.h", b"1")),
        "new": tar(link("sdk/include/a", "c.h"), entry("sdk/include/c.h", b"2")),
    }
    expected = {}
    for name, data in versions.items():
        pin(data)
        shutil.copy("sdk.lock.toml", f"{name}.toml")
        xpusdk.fetch(xpusdk.Settings(store=f"{name}-store"), out=name)
        expected[name] = snapshot(name, "include", "cmake")
    for step in itertools.count(1):
        run("bash", "-c", "rm -rf xpu store; cp -a old xpu; cp -a old-store store")
        done = run(sys.executable, "-B", "-c", DOOMED_FETCH, step, code=None)
        if done.returncode == 0:
            break
        assert done.returncode == -signal.SIGKILL, done.stderr
        if Path("xpu/.xpusdk/stamp").exists():
            assert snapshot("xpu", "include", "cmake") in expected.values()
        xpusdk.fetch(xpusdk.Settings(lockfile=f"{next_run}.toml"))
        assert snapshot("xpu", "include", "cmake") == expected[next_run], step
        assert xpusdk.verify_store().error is None
    assert step > 30


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_download_that_is_stopped_is_resumed(server, number):
    pin(data := sdk_archive(noise(6 << 20)))
    stalled = threading.Event()

    def stall_in_the_first_block(request):
        if request.number == 1:
            request.serve(data, cut=1 << 20)
        else:
            if request.headers["Range"].startswith(f"bytes={1 << 20}-"):
                stalled.set()
            request.rfile.read(1)

    server.answer = stall_in_the_first_block
    with subprocess.Popen(
        ["xpusdk", "fetch", "--mirror", server.url],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert stalled.wait(60)
        process.send_signal(number)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    with scripted_server() as other:
        other.answer = lambda request: request.serve(data)
        cli("fetch", "--mirror", other.url)
    assert other.sent == len(data) - (1 << 20)


@pytest.mark.parametrize("warm", [False, True], ids=["in the store", "in the tree"])
def test_running_out_of_room_leaves_the_old_tree(warm):
    """A limit on file size stands in for a full disk, which only root could mount."""
    pin(sdk_archive())
    cli("fetch")
    before = snapshot("xpu")
    pin(sdk_archive(noise(3 << 20)))
    if warm:
        cli("fetch", "--out", "other")
    limit = (resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    message = fails("fetch", preexec_fn=lambda: resource.setrlimit(*limit))
    assert f"File too large\n  where     {Path.cwd() / ('xpu' if warm else 'store')}" in message
    assert snapshot("xpu") == before
    cli("fetch")
    assert Path("xpu/include/a.h").stat().st_size == 3 << 20
