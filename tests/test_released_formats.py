"""What earlier releases wrote must keep opening. The files hold a made-up, one-library SDK."""

import shutil
from pathlib import Path

import pytest

from support.archives import snapshot
from support.commands import ROOT, as_json, cli

RELEASES = sorted((ROOT / "tests/data/released").iterdir())


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
@pytest.mark.parametrize("source", ["store", "mirror"])
def test_the_lockfile_store_mirror_and_sbom(release, source):
    shutil.copytree(release / source, source)
    shutil.copy(release / "sdk.lock.toml", ".")
    assert as_json("lock", "--offline")["pinned"] == []
    cli("fetch", "--offline")
    assert sorted(snapshot("xpu", "lib")) == ["lib/liba.so", "lib/liba.so.1"]
    (wheel,) = release.glob("*.whl")
    assert as_json("check", wheel)["wheels"][0]["features"] == ["extra"]
    cli("wheel", wheel, "--with", "extra")
    assert Path("wheelhouse", wheel.name).exists()
