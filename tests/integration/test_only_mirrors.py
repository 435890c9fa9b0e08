"""With a mirror set, xpusdk asks nobody else."""

import shutil
from pathlib import Path

import pytest

from support.archives import IN_MIRROR, sdk_archive
from support.commands import cli, replace_in
from support.indexes import conda_package, index_wheel


@pytest.fixture
def origin(server):
    """Its part of the mirror. The server itself has nothing, and must never be asked."""
    server.answer = lambda request: request.reply(404)
    (folder := Path("mirror", server.url.removeprefix("http://"))).mkdir(parents=True)
    yield folder
    assert server.requests == []


def ask_everything():
    cli("outdated")
    cli("bump", "--latest")
    cli("lock", "--refresh")
    cli("lock", "--check", "--online")
    cli("fetch", env={"XPUSDK_STORE": "empty"})
    shutil.rmtree("mirror")
    cli("fetch", "--out", "other", env={"XPUSDK_STORE": "also-empty"}, code=1)


def test_for_a_url(origin, server):
    for version in ("1.0", "2.0"):
        (origin / f"{version}-{IN_MIRROR.name}").write_bytes(sdk_archive(version.encode()))
    (origin / "all").write_text("<2.0>")
    cli("add", "sdk", f"{server.url}/1.0-{IN_MIRROR.name}", "--version", "1.0")
    releases = f"""releases = {{ page = "{server.url}/all", pattern = '<(.+)>' }}"""
    replace_in("sdk.lock.toml", "[components.sdk]\n", f"[components.sdk]\n{releases}\n")
    ask_everything()
    assert Path("xpu/include/a.h").read_text() == "2.0"


def test_for_a_channel(origin, server):
    for version in "12":
        conda_package("v", version, {"include/v.h": version})
    shutil.move("channel", origin)
    cli("add", "v", "conda:v", "--version", "1", "--channel", f"{server.url}/channel")
    ask_everything()
    assert Path("xpu/include/v.h").read_text() == "2"


def test_for_an_index(origin, server):
    for version in ("1.0", "2.0"):
        index_wheel(version, "any", {"vlib/include/v.h": version})
    shutil.move("index", origin)
    cli("add", "v", "pypi:vlib", "--version", "1.0", "--index-url", f"{server.url}/index")
    ask_everything()
    assert Path("xpu/include/v.h").read_text() == "2.0"
