"""What earlier releases wrote must keep opening. The files hold a made-up, one-library SDK."""

import shutil
import sys
from pathlib import Path

import pytest

from support.archives import snapshot
from support.commands import ROOT, as_json, cli, fails, python, run
from support.wheels import assemble, contents, unpacked

RELEASES = sorted((ROOT / "tests/data/released").iterdir())


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
@pytest.mark.parametrize("source", ["store", "mirror"])
def test_the_lockfile_store_mirror_and_sbom(release, source):
    shutil.copytree(release / source, source)
    shutil.copy(release / "sdk.lock.toml", ".")
    assert as_json("lock", "--offline")["pinned"] == []
    cli("fetch", "--offline")
    assert sorted(snapshot("xpu", "lib")) == ["lib/liba.so", "lib/liba.so.1"]
    (wheel,) = release.glob("paddle-*.whl")
    assert as_json("check", wheel)["wheels"][0]["features"] == ["extra"]
    cli("wheel", wheel, "--with", "extra")
    assert Path("wheelhouse", wheel.name).exists()


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda folder: folder.name)
def test_a_wheels_recipe_a_split_pair_and_a_tree(release):
    shutil.copytree(release / "mirror", "mirror")
    cli("fetch", "--from-wheel", next(release.glob("paddle-*.whl")), "--out", "from-wheel")
    assert "lib/liba.so.1" in snapshot("from-wheel", "lib")
    cli("check", *release.glob("split/*.whl"))
    shutil.copy(release / "sdk.lock.toml", ".")
    run("tar", "xf", release / "tree.tar.gz")
    assert as_json("check", "--tree", "xpu", *release.glob("paddle-*.whl"))["ok"]
    assert as_json("fetch", "--with", "extra")["removed"] == 0


def test_a_wheel_of_0_1_0_gets_a_warning_and_is_upgraded():
    shutil.copytree(RELEASES[0] / "mirror", "mirror")
    (old,) = RELEASES[0].glob("*.whl")
    assert "only a lockfile can tell its SDK" in cli("check", old).stderr
    shutil.copy(RELEASES[0] / "sdk.lock.toml", ".")
    assert "may lead to another version" in cli("check", old).stderr
    new = assemble(old, "--with", "extra")
    assert "warning" not in cli("check", new).stderr
    assert contents(new)["paddle/libs/liba.so.1"] == contents(old)["paddle/libs/liba.so"]


def test_a_tree_of_0_1_0_is_upgraded_by_the_next_fetch():
    shutil.copytree(RELEASES[0] / "mirror", "mirror")
    shutil.copy(RELEASES[0] / "sdk.lock.toml", ".")
    run("tar", "xf", RELEASES[0] / "tree.tar.gz")
    Path("xpu/notes.txt").write_text("mine")
    before = snapshot("xpu", "lib", "include")
    (wheel,) = RELEASES[0].glob("*.whl")
    assert "xpusdk fetch" in fails("check", "--tree", "xpu", wheel)
    assert as_json("fetch", "--with", "extra")["removed"] == 0
    assert snapshot("xpu", "lib", "include") == before
    assert Path("xpu/notes.txt").read_text() == "mine"
    assert as_json("check", "--tree", "xpu", wheel)["ok"]


def test_private_system_libraries_of_0_2_0_pass_and_are_upgraded(loaders):
    release = RELEASES[1] / "private-zlib"
    shutil.copytree(release / "mirror", "mirror")
    shutil.copy(release / "sdk.lock.toml", ".")
    (old,) = release.glob("*.whl")
    cli("check", old)
    files = [
        unpacked(each, name) / "paddle/ext.so" for name, each in (("a", old), ("b", assemble(old)))
    ]
    assert loaders[0].call(*files).stdout == loaders[0].call(*files[::-1]).stdout == "1 1 "


@pytest.mark.parametrize("release", RELEASES[2:], ids=lambda folder: folder.name)
def test_packages_by_name_a_provider_and_a_toolchain(release):
    shutil.copytree(release / "by-name/mirror", "mirror")
    (wheel,) = release.glob("by-name/*.whl")
    cli("check", "--strict", wheel)
    shutil.copy(release / "by-name/sdk.lock.toml", ".")
    assert as_json("lock", "--offline")["pinned"] == []
    site = unpacked(assemble(wheel))
    unpacked(next(Path("mirror").rglob("vlib-*.whl")))
    code = f"import ctypes, paddle._libs; print(ctypes.CDLL('{site}/paddle/ext.so').entry())"
    assert python(code, site=site).stdout == "11\n"


@pytest.mark.parametrize("release", RELEASES[3:], ids=lambda folder: folder.name)
def test_data_lookups_tools_and_pythons(release):
    shutil.copytree(release / "in-use/mirror", "mirror")
    (wheel,) = release.glob("in-use/*.whl")
    cli("check", "--strict", wheel)
    shutil.copy(release / "in-use/sdk.lock.toml", ".")
    assert as_json("lock", "--offline")["pinned"] == []
    assert cli("run", "--python", sys.executable, "--", "gen").stdout == "made\n"
    for folder, each in (("old", wheel), ("new", assemble(wheel))):
        assert (
            python("import paddle; print(paddle.v())", site=unpacked(each, folder)).stdout == "7\n"
        )


@pytest.mark.parametrize("release", RELEASES[3:], ids=lambda folder: folder.name)
def test_a_private_name_in_the_wheels_own_binary(release, loaders):
    shutil.copytree(release / "own-plugin/mirror", "mirror")
    (wheel,) = release.glob("own-plugin/*.whl")
    cli("check", "--strict", wheel)
    shutil.copy(release / "own-plugin/sdk.lock.toml", ".")
    for folder, each in (("old", wheel), ("new", assemble(wheel))):
        assert loaders[0].call(unpacked(each, folder) / "paddle/ext.so").stdout == "5 "
