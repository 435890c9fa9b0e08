"""`check` on any wheel, and the recipe that an assembled wheel carries."""

import os
import re
import sys
from pathlib import Path

import pytest

import xpusdk
from standin.compiler import shared_library
from standin.mirror import build_mirror
from support.archives import noise, snapshot
from support.commands import as_json, cli, fails, replace_in, run
from support.paddle import built_wheel
from support.wheels import (
    INFO,
    assemble,
    contents,
    make_wheel,
    unpacked,
    wheel_contents,
    write_wheel,
)


@pytest.mark.parametrize(
    ("platform", "is_proven"),
    [
        ("any", False),
        ("manylinux1_x86_64.manylinux_2_17_x86_64", True),
        ("musllinux_1_2_x86_64", False),
        ("win_amd64", False),
    ],
)
def test_any_sound_wheel_passes_with_no_lockfile(platform, is_proven):
    tags = "".join(f"Tag: py3-none-{each}\n" for each in platform.split("."))
    files = {
        f"{INFO}/WHEEL": f"Wheel-Version: 1.0\n{tags}",
        "paddle/a.so": shared_library("int a;"),
    }
    done = cli("check", make_wheel(files, f"py3-none-{platform}"))
    assert ("earns" in done.stdout, "not proven" in done.stderr) == (is_proven, not is_proven)


def test_a_module_that_cannot_load_fails_with_no_lockfile():
    module = shared_library("int gone(void); int PyInit_a(void) { return gone(); }")
    assert "uses gone, which nothing" in fails("check", make_wheel({"paddle/a.so": module}))


def test_an_empty_list_is_an_error():
    with pytest.raises(xpusdk.UsageError):
        xpusdk.check([])


def renamed_info(files):
    return {
        name.replace(INFO, "other-1.0.dist-info"): data.replace(
            INFO.encode(), b"other-1.0.dist-info"
        )
        for name, data in files.items()
    }


def with_file(name, text):
    return lambda files: wheel_contents({name: text}, "py3-none-any")


REFUSED = {
    "dist-info": (renamed_info, "named for another project"),
    "Wheel-Version": (with_file(f"{INFO}/WHEEL", "Wheel-Version: 2.0\nTag: py3-none-any\n"), "2.0"),
    "no Wheel-Version": (with_file(f"{INFO}/WHEEL", "Tag: py3-none-any\n"), "Wheel-Version"),
    "version": (
        with_file(f"{INFO}/METADATA", "Metadata-Version: 2.1\nName: paddle\nVersion: 2\n"),
        "another version",
    ),
    "data folder": (with_file("paddle-1.0.data/other/a", ""), "no place to install"),
    "file and folder": (with_file("paddle/__init__.py/a", ""), "both a file and a folder"),
}


def installs(wheel):
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--target", "by-pip", wheel]
    uv = [
        "uv",
        "pip",
        "install",
        "--offline",
        "--no-cache",
        "-p",
        sys.executable,
        "--target",
        "by-uv",
        wheel,
    ]
    return all(run(*command, code=None).returncode == 0 for command in (uv, pip))


@pytest.mark.parametrize(("harm", "message"), REFUSED.values(), ids=REFUSED)
def test_what_an_installer_refuses_fails(harm, message):
    wheel = write_wheel(harm(wheel_contents({}, "py3-none-any")), "py3-none-any")
    assert not installs(wheel)
    assert message in fails("check", wheel)


@pytest.mark.parametrize(
    ("offset", "field"), [(31, "name"), (14, "CRC"), (22, "size"), (8, "method")]
)
def test_a_local_header_that_disagrees_fails(offset, field):
    data = bytearray((wheel := make_wheel(tag="py3-none-any")).read_bytes())
    data[offset] ^= 8
    wheel.write_bytes(data)
    assert f"its {field} differs from the one in the ZIP directory" in fails("check", wheel)


@pytest.mark.parametrize("form", ["{}junk", "junk{}"])
def test_stray_bytes_fail(form):
    wheel = make_wheel(tag="py3-none-any")
    wheel.write_bytes(form.encode().replace(b"{}", wheel.read_bytes()))
    assert "bytes that belong to no member" in fails("check", wheel)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("source", ["wheel", "name", "dist-info"])
def test_a_wheel_alone_gives_its_sdk_tree(sdk2026, source):
    flags = ("--with", "fft,xft,bkcl")
    wheel = assemble(built_wheel(*flags), *flags).absolute()
    expected = snapshot("xpu", "include", "lib", "cmake")
    run("rm", "-r", "xpu", "store", sdk2026)
    site = unpacked(wheel, "venv/lib/python3/site-packages")
    name = {"wheel": wheel, "name": "Paddle", "dist-info": site / INFO}[source]
    done = cli("fetch", "--from-wheel", name, env={"VIRTUAL_ENV": "venv", "XPUSDK_DISTRO": "kylin"})
    assert "https://klx-sdk-release-public.su.bcebos.com" in done.stderr
    assert snapshot("xpu", "include", "lib", "cmake") == expected
    assert as_json("check", wheel)["wheels"][0]["features"] == ["bkcl", "fft", "xft"]


def test_a_recipe_is_a_strangers_lockfile(xre4):
    files = contents(assemble(built_wheel()))
    del files[f"{INFO}/RECORD"]
    recipe = files[name := f"{INFO}/xpusdk.lock.toml"]
    for old, new, message in (
        (b'= "lib"', b'= "../lib"', "no `..`"),
        (b'sha256 = "', b'sha256 = "0', "64 hex digits"),
    ):
        assert message in fails(
            "fetch", "--from-wheel", make_wheel({**files, name: recipe.replace(old, new)})
        )
    assert (
        "contradicts"
        in cli("fetch", "--from-wheel", make_wheel(files), "--with", "xft", code=2).stderr
    )
    assert "carries no recipe" in fails("fetch", "--from-wheel", make_wheel())
    assert "neither a wheel nor an installed" in fails("fetch", "--from-wheel", "nothing")


def test_comments_and_other_distros_do_not_change_a_wheel(xre4):
    wheel = built_wheel()
    first = assemble(wheel).read_bytes()
    replace_in(xre4, "# The runtime.", "# Another comment.")
    replace_in(xre4, 'xre-kylin_aarch64"\n', 'another"\n')
    assert assemble(wheel, out="second").read_bytes() == first


def test_the_tree_says_the_selection_once(xre4):
    (archive,) = build_mirror(Path("mine"), distros=["bdcentos"], only={"xft": "dev"})
    wheel = built_wheel(
        "--distro", "bdcentos", "--with", "xft", "--override", f"xft={archive}", "--out", "tree"
    )
    result = as_json("wheel", wheel, "--tree", "tree", env={"XPUSDK_DISTRO": "centos"})
    assert (result["distro"], result["features"]) == ("bdcentos", ["xft", "xhpc"])
    cli("check", "--tree", "tree", result["wheels"][0]["path"])
    for flags in (["--distro", "ubuntu"], ["--without", "xft"], ["--override", "xre=mine"]):
        assert "contradicts" in cli("wheel", wheel, "--tree", "tree", *flags, code=2).stderr
    assert "not a complete SDK tree" in fails("wheel", wheel, "--tree", "mirror")
    cli("bump", "xhpc=20231215")
    assert "fetched with another xhpc" in fails("wheel", wheel, "--tree", "tree")


def test_a_wheel_over_the_limit_lists_its_largest_members(xre4):
    wheel = built_wheel(files={"paddle/big.bin": noise(300_000)})
    fitting = assemble(wheel, out="before")
    replace_in(xre4, "[wheel]\n", '[wheel]\nmax-size = "0.2 MB"\n')
    for message in (fails("wheel", wheel), fails("check", fitting)):
        assert re.search(r"at most 200,000 bytes\n.*\n +300.\d kB  paddle/big.bin", message)
    assert os.listdir("wheelhouse") == []


def test_a_copied_checkout_uses_its_own_lockfile(xre4):
    wheel = built_wheel().absolute()
    Path("copy").mkdir()
    run("cp", "-a", "xpu", xre4, "copy")
    replace_in("copy/sdk.lock.toml", '"paddle/libs"', '"paddle/other"')
    (result,) = as_json("wheel", wheel, "--tree", "copy/xpu")["wheels"]
    assert result["forwarders"] == ["paddle/other/libxpurt.so"]
