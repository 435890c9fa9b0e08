"""The parts of a conda spec that reach beyond one package's version."""

import json
import shutil
from pathlib import Path

import pytest

from support.commands import cli, fails
from support.indexes import conda_package
from support.server import scripted_server
from xpusdk.lockfile.read import load


@pytest.fixture(autouse=True)
def mirror(monkeypatch):
    """It serves each channel from the folder of that name, whatever its host."""

    def answer(request):
        file = Path(*request.path.split("/")[-3:])
        return request.serve(file.read_bytes()) if file.is_file() else request.reply(404)

    Path("pyproject.toml").write_text('[project]\nname = "paddle"\nversion = "1"\n')
    with scripted_server() as server:
        server.answer = answer
        monkeypatch.setenv("XPUSDK_MIRRORS", server.url)
        yield


def release(name, version, *depends, **keys):
    conda_package(name, version, {f"include/{name}.h": version}, *depends)
    listing = json.loads((file := Path("channel/linux-64/repodata.json")).read_text())
    listing["packages"][f"{name}-{version}-0.tar.bz2"] |= keys
    file.write_text(json.dumps(listing))


def pinned():
    parts = (url.removesuffix("-0.tar.bz2").split("/") for url in load(Path("sdk.lock.toml")).pins)
    return sorted(f"{each[-3]}/{each[-1]}" for each in parts)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("spec", ["bio::v", "bio/linux-64::v >=1", "v[channel=bio]"])
def test_a_spec_may_name_its_channel(spec):
    release("v", "1", "base")
    shutil.move("channel", "bio")
    release("v", "2")
    release("base", "1")
    release("other", "1")
    shutil.move("channel", "conda-forge")
    cli("add", "v", f"conda:{spec}")
    assert pinned() == ["bio/v-1", "conda-forge/base-1"]
    cli("add", "other", "conda:other")
    assert pinned() == ["bio/v-1", "conda-forge/base-1", "conda-forge/other-1"]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "channel", ["https://me:secret@conda.example.com/bio", "t/secret/bio", "./bio", "*"]
)
def test_another_kind_of_channel_belongs_in_its_option(channel):
    output = fails("add", "v", f"conda:{channel}::v")
    assert "give it with --channel" in output
    assert "secret" not in output


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("spec", "more"), [("v[extras=[a]]", ["x"]), ("user", ["user", "x"]), ("v", [])]
)
def test_an_extra_brings_its_packages(spec, more):
    release("v", "1", extra_depends={"a": ["x"], "b": ["y"]})
    release("user", "1", "v", "v[extras=[a]]")
    release("x", "1")
    release("y", "1")
    cli("add", "v", f"conda:{spec}", "--channel", "https://conda.example.com/channel")
    assert pinned() == sorted(f"channel/{name}-1" for name in ("v", *more))


def test_a_virtual_package_is_in_no_channel():
    release("v", "1")
    assert "has no package __glibc" in fails("add", "v", "conda:__glibc", "--channel", "channel")
