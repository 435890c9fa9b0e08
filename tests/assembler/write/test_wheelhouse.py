"""Which wheels of the output folder a new one replaces."""

from pathlib import Path

import pytest

from support.archives import snapshot
from support.commands import cli, fails
from support.vendor import CALLS_V
from support.wheels import pip_install

NEEDS_2_25 = "int getentropy(); int w(void) { return getentropy(); } int entry(void) { return 9; }"


@pytest.fixture(autouse=True)
def pinned(vendor):
    vendor.library()
    vendor.extension()
    vendor.lock()


@pytest.mark.slow
def test_pip_gets_the_rebuild_although_it_earns_another_tag(vendor, loaders):
    vendor.extension(NEEDS_2_25, "-lc")
    cli("wheel", vendor.wheel())
    vendor.extension(CALLS_V)
    cli("wheel", vendor.wheel())
    site = pip_install("paddle", "--no-index", "-f", "wheelhouse")
    assert loaders[0].call(site / "paddle/ext.so").stdout == "1 "


def test_the_same_files_may_have_several_tags_and_pythons(vendor):
    cli("wheel", vendor.wheel(), "--plat", "manylinux_2_28_x86_64")
    cli("wheel", vendor.wheel())
    vendor.extension(NEEDS_2_25, "-lc")
    cli("wheel", vendor.wheel("cp311-cp311-linux_x86_64"))
    assert len(list(Path("wheelhouse").iterdir())) == 3


def test_an_earlier_wheel_that_pip_prefers_for_its_python_tag_is_named(vendor):
    cli("wheel", vendor.wheel("cp311-cp311-linux_x86_64"))
    cli("wheel", vendor.wheel("cp312-abi3-linux_x86_64"))
    error = fails("wheel", vendor.wheel("cp310-abi3-linux_x86_64"))
    assert "on Python 3.11" in error
    assert "paddle-1.0-cp311-cp311-" in error


def test_an_input_in_the_folder_stays(vendor):
    wheel = vendor.wheel()
    cli("wheel", wheel, "-w", wheel.parent)
    assert wheel.exists()


@pytest.mark.parametrize("flags", [[], ["--plat", "linux_x86_64"]], ids=["same", "other tag"])
def test_an_override_does_not_replace_a_wheel_with_the_pinned_sdk(vendor, flags):
    (vendor.lib.parent / "README").touch()
    wheel, override = vendor.wheel(), ["--override", "sdk=sdk", *flags]
    for _ in range(2):
        cli("wheel", wheel, *override)
    cli("wheel", wheel)
    before = snapshot("wheelhouse")
    assert "override of sdk would replace" in fails("wheel", wheel, *override)
    assert snapshot("wheelhouse") == before
