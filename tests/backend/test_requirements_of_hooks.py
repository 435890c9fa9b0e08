"""A resolver reads the metadata of one machine's hook or sdist for all architectures."""

import sys
import tarfile
from pathlib import Path

import tomli

from support.commands import cli, replace_in, run
from support.projects import SETUPTOOLS, project
from support.wheels import INFO, contents, make_wheel
from xpusdk.assembler.read.metadata import requirements_in

HOOKS = """
import os, xpusdk.backend as backend
os.mkdir("meta")
backend.prepare_metadata_for_build_wheel("meta")
backend.build_sdist("built"), backend.build_wheel("built"), backend.build_editable("editable")
"""


def test_every_hook_names_the_provider_of_another_architecture(vendor, monkeypatch):
    monkeypatch.delenv("XPUSDK_MIRRORS")
    provider = make_wheel({"maker/lib/libv.so.1": vendor.library().read_bytes()}, name="maker")
    monkeypatch.chdir(project(SETUPTOOLS, module="int entry;"))
    replace_in("setup.py", ", libraries=['v']", "")
    cli("add", "maker", (vendor.top / provider).as_uri(), "--depend")
    replace_in("sdk.lock.toml", "[distros]\n", '[distros]\narm = { arch = "aarch64" }\n')
    for table in ("[components.maker]\n", "[[steps]]\n", "[[uses]]\n"):
        replace_in("sdk.lock.toml", table, f'{table}when = ["arm"]\n')
    run(sys.executable, "-c", HOOKS)
    wheel, editable = (contents(*Path(each).glob("*.whl")) for each in ("built", "editable"))
    (line,) = requirements_in(wheel[f"{INFO}/METADATA"])
    assert "aarch64" in line
    assert Path("meta", INFO, "METADATA").read_bytes() == wheel[f"{INFO}/METADATA"]
    assert requirements_in(editable[f"{INFO}/METADATA"]) == [line]
    with tarfile.open("built/paddle-1.0.tar.gz") as sdist:
        stated = tomli.load(sdist.extractfile("paddle-1.0/pyproject.toml"))
    assert stated["project"]["dependencies"] == [line]
