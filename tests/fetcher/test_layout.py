"""The SDK tree against GNU tar and cp, with the steps of Paddle's scripts written out again."""

import itertools
import shutil
from pathlib import Path

import pytest

import xpusdk
from standin.mirror import PRESETS
from support.archives import snapshot
from support.commands import run

PRELUDE = """
shopt -s failglob
put() { local to=out/$1; shift; mkdir -p "$to"; cp -r --remove-destination "$@" "$to"; }
"""
LATER_STEPS = """
if [ -d xccl ]; then put include/xpu xccl/include/*; put lib xccl/so/*; fi
if [ $xft ]; then put include/xft xft/include/*; put lib xft/so/*; fi
if [ $xpti ]; then
  put include/xpu xpti/include/*; put lib xpti/so/*
  rm out/lib/libxpurt.so*; put lib xpti/runtime/libxpurt.so*
fi
"""
STEPS = {
    "paddle-2023.12": """
if [ $xhpc ]; then
  put include/xhpc/xblas xhpc/xblas/include/*; put lib xhpc/xblas/so/*
  put include xhpc/xdnn/include/*; put lib xhpc/xdnn/so/*
  put include/xhpc/xfa xhpc/xfa/include/*; put lib xhpc/xfa/so/*
else
  put include/xpu xdnn/include/xpu/*; put lib xdnn/so/*
fi
put include/xpu xre/include/xpu/*; put lib xre/so/libxpurt*
""",
    "paddle-2025.04": """
put include/xpu xre/include/xpu/*; put lib xre/so/*; put include/xre xre/include/*
put include xhpc/xdnn/include/*; put lib xhpc/xdnn/so/libxpuapi.so
for x in xblas xfa xpudnn; do put include/xhpc/$x xhpc/$x/include/*; put lib xhpc/$x/so/*; done
""",
}


@pytest.mark.parametrize(
    ("preset", "distro", "features"),
    [
        ("paddle-2023.12", "ubuntu", "bkcl xft xpti xhpc rdma"),
        ("paddle-2023.12", "bdcentos", "bkcl xft xpti xhpc rdma"),
        ("paddle-2023.12", "centos", "bkcl xft xpti"),
        ("paddle-2023.12", "kylin", "bkcl xpti"),
        ("paddle-2023.12", "deepin", "xpti"),
        ("paddle-2025.04", "ubuntu", "bkcl xft xpti"),
        ("paddle-2025.04", "bdcentos", "bkcl xft xpti"),
    ],
)
def test_every_selection_equals_tar_and_cp(request, preset, distro, features):
    request.getfixturevalue("xre4" if preset == "paddle-2023.12" else "xre5")
    for values in itertools.product([False, True], repeat=len(features.split())):
        switches = dict(zip(features.split(), values, strict=True))
        shutil.rmtree("oracle", ignore_errors=True)
        for component, (version, place, names) in PRESETS[preset].items():
            if distro in names:
                name = names[distro][-1 if switches.get("rdma") else 0].format(version)
                Path("oracle", component).mkdir(parents=True)
                archive = f"mirror/{place}/{version}/{name}.tar.gz"
                run("tar", "xf", archive, "--strip-components=1", "-C", f"oracle/{component}")
        env = {name: "1" if on else "" for name, on in switches.items()}
        run("bash", "-ec", PRELUDE + STEPS[preset] + LATER_STEPS, cwd="oracle", env=env)
        expected = snapshot("oracle/out")
        settings = xpusdk.Settings(distro=distro, features=switches)
        # One tree is updated from selection to selection, and one is made anew.
        for out in ("updated", f"new-{values}"):
            xpusdk.fetch(settings, out=out)
            found = snapshot(out, "include", "lib") | dict.fromkeys(
                ["include", "lib"], ("folder", "")
            )
            assert found == expected, switches
