import pytest

from support.commands import as_json, cli, fails
from xpusdk.lockfile.plan import make_plan
from xpusdk.lockfile.presets import preset_bytes
from xpusdk.lockfile.read import parse
from xpusdk.lockfile.selection import select


def plan(preset, distro=None, **switches):
    lockfile = parse(preset_bytes(preset).decode(), preset)
    return make_plan(lockfile, select(lockfile, distro, switches))


@pytest.mark.parametrize(
    ("distro", "switches", "components"),
    [
        (None, {}, {"xre", "xccl", "xhpc"}),
        (None, {"xhpc": False, "xft": True}, {"xre", "xdnn", "xccl", "xft"}),
        ("kylin", {}, {"xre", "xdnn", "xccl"}),
        ("deepin", {"xpti": True}, {"xre", "xdnn", "xpti"}),
    ],
)
def test_only_used_archives_are_planned(distro, switches, components):
    assert set(plan("paddle-2023.12", distro, **switches).archives) == components


def test_link_order_is_paddles():
    def order(found):
        return " ".join(name[3:-3] for name in found.usage.link)

    on = {"bkcl": True, "xft": True, "xpti": True}
    assert order(plan("paddle-2023.12", **on)) == (
        "xpuapi xpurt bkcl xft xpti xpu_blas xpu_flash_attention"
    )
    assert order(plan("paddle-2025.04", **on)) == (
        "xft xpti xpurt cudart xpu_blas xpuapi xpu_flash_attention xpu_dnn xpuml bkcl"
    )


def test_a_default_feature_that_a_distro_lacks_is_off_with_a_note(xre4):
    assert (
        "xhpc is off, because centos does not have it" in cli("fetch", "--distro", "centos").stderr
    )
    message = fails("fetch", "--distro", "centos", "--with", "xhpc")
    assert "the distros that have it: ubuntu, bdcentos" in message


def test_flags_win_over_the_environment_feature_by_feature(xre4):
    env = {"XPUSDK_DISTRO": "bdcentos", "XPUSDK_WITH": "bkcl, xft", "XPUSDK_WITHOUT": "xhpc"}
    result = as_json("fetch", "--without", "xft", "--with", "xpti,rdma", env=env)
    assert (result["distro"], result["features"]) == ("bdcentos", ["bkcl", "rdma", "xpti"])


def test_a_misspelt_name_gets_the_likely_one(xre4):
    assert "did you mean `ubuntu`?" in fails("fetch", "--distro", "Ubuntu")
    assert "did you mean `bkcl`?" in fails("fetch", "--with", "bckl")
