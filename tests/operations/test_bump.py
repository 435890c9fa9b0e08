import difflib
import itertools
import subprocess
from pathlib import Path

import pytest

import xpusdk
from standin.mirror import build_mirror
from support.commands import as_json, cli, commit_lockfile, fails, git, replace_in
from xpusdk.lockfile.presets import preset_bytes
from xpusdk.lockfile.read import load


def test_only_the_version_line_and_its_pins_change(xre4):
    before = xre4.read_text()
    assert "fc_fusion<bfloat16>" in cli("bump", "xhpc=20231215").stdout
    lines = difflib.ndiff(before.splitlines(), xre4.read_text().splitlines())
    added = [line[2:] for line in lines if line.startswith("+ ")]
    assert added[0] == 'version = "20231215"'
    assert all(line.startswith(("[pins.", "sha256", "size", "tree")) for line in added[1:])
    assert "20231208" not in xre4.read_text()
    cli("bump", "xhpc=20231208")
    assert xre4.read_text() == before


def test_only_distros_that_were_pinned_are_pinned_again(xre4):
    xre4.write_bytes(preset_bytes("paddle-2023.12"))
    unpinned = as_json("bump", "xhpc=1", "--dry-run")
    assert unpinned["pinned"] == []
    assert "no pins" in unpinned["review"]["gaps"][0]
    cli("lock", "--distro", "bdcentos")
    (pinned,) = as_json("bump", "xhpc=20231215")["pinned"]
    assert pinned["url"].endswith("/20231215/xhpc-bdcentos_x86_64.tar.gz")


def test_components_that_share_a_version_move_together(xre4):
    build_mirror(Path("mirror"), only={"xre": "2", "xdnn": "2"})
    assert "bump xre=2" in fails("bump", "xdnn=2")
    assert len(as_json("bump", "xre=2")["pinned"]) == 10
    cli("lock", "--check", "--without", "xhpc")


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["xhpc=20231215", "--dry-run"], 0, "untouched"),
        (["xhpc=20231208"], 0, "untouched"),
        (["xhpc=20231215", "xccl=9"], 1, "xccl 9 for ubuntu could not be downloaded"),
        (["xhpc=moved"], 1, "lacks a match for a copy step"),
        (["xhcp=1"], 1, "did you mean `xhpc`?"),
        (["xhpc=a\nb"], 1, "not valid"),
        (["xhpc"], 2, "COMPONENT=VERSION"),
    ],
)
def test_the_lockfile_is_untouched(xre4, arguments, code, message):
    def move_a_header(component, files):
        files["xfa/api.h"] = files.pop("xfa/include/flash_api.h")

    if arguments == ["xhpc=moved"]:
        build_mirror(Path("mirror"), only={"xhpc": "moved"}, edit=move_a_header)
    before = xre4.read_bytes()
    assert message in cli("bump", *arguments, code=code).stderr
    assert xre4.read_bytes() == before


@pytest.mark.slow
def test_bumps_of_any_two_components_merge_in_git(xre4):
    components = ["xre", "xccl", "xft", "xhpc", "xpti"]
    build_mirror(Path("mirror"), only=dict.fromkeys([*components, "xdnn"], "9"))
    commit_lockfile()
    for component in components:
        git("checkout", "-qb", component, "main")
        xpusdk.bump({component: "9"})
        git("commit", "-qam", "Bump")
    for first, second in itertools.combinations(components, 2):
        git("checkout", "-q", "--detach", first)
        git("merge", "-q", "--no-edit", second)
        assert xpusdk.check_lock().error is None
        assert len(load(xre4).pins) == 20


def versions(*flags):
    return as_json("cmake-options", *flags)["versions"]


@pytest.mark.slow
def test_a_distro_or_a_variant_moves_alone(sdk2026):
    build_mirror(Path("mirror"), "paddle-2026.01", only={"xccl": "9", "xre": "9", "xhpc": "9"})
    (finding,) = (
        f
        for f in as_json("bump", "xccl=9", "--distro", "kylin")["review"]["findings"]
        if f["kind"] == "version-changed"
    )
    assert (finding["summary"], finding["distros"]) == ("20251104 -> 9", ["kylin"])
    cli("bump", "xhpc=9", "--distro", "bdcentos")
    cli("bump", "xre=9", "--with", "xre4", env={"XPUSDK_DISTRO": "bdcentos"})
    assert [versions("--distro", distro)["xccl"] for distro in ("ubuntu", "kylin")] == [
        "3.0.7.5",
        "9",
    ]
    assert [versions("--distro", distro)["xhpc"] for distro in ("ubuntu", "bdcentos")] == [
        "dev/23260125",
        "9",
    ]
    assert [versions(*flags)["xre"] for flags in ([], ["--with", "xre4"])] == ["5.7.0.0", "9"]
    cli("lock", "--check", "--distro", "ubuntu", "--distro", "bdcentos", "--distro", "kylin")


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_url_that_moves_with_the_version_is_pinned(vendor, by_hand):
    vendor.library()
    vendor.lock()
    vendor.publish("moved-2")
    url = "https://sdk.example.com/moved-2/sdk.tar.gz"
    if by_hand:
        replace_in("sdk.lock.toml", "/{version}/", "/moved-{version}/")
    cli("bump", "sdk=2", *([] if by_hand else ["--url", f"sdk={url}"]))
    assert list(load(Path("sdk.lock.toml")).pins) == [url]
    assert "/moved-{version}/" in Path("sdk.lock.toml").read_text()


def test_a_bump_never_drops_the_pins_of_another_hand_edit(xre4):
    replace_in(xre4, '"1.1.7.1"', '"2"')
    before = xre4.read_bytes()
    assert "run `xpusdk lock` first" in fails("bump", "xhpc=20231215")
    assert xre4.read_bytes() == before


@pytest.mark.slow
def test_bumps_that_race_lose_nothing(xre4):
    names = ["xccl", "xft", "xhpc", "xpti"]
    build_mirror(Path("mirror"), only=dict.fromkeys(names, "9"))
    runs = {
        name: subprocess.Popen(["xpusdk", "bump", "-q", f"{name}=9"], stdout=subprocess.DEVNULL)
        for name in names
    }
    succeeded = {name for name, process in runs.items() if process.wait() == 0}
    assert succeeded
    assert {name for name, version in versions().items() if version == "9"} == succeeded
    cli("lock", "--check")
