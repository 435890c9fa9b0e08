"""The stand-in's archives under the vendor's URLs, as a mirror.

The names are written out here, not read from the presets, so that a slip in either shows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from standin.archive import Files, write_archive
from standin.components import Components
from standin.sources import NOTICE, Build

_PUBLIC = "klx-sdk-release-public.su.bcebos.com"
_PRODUCT = "baidu-kunlun-product.su.bcebos.com/KL-SDK/klsdk-dev"
_ARCHITECTURES = {"kylin": "aarch64", "deepin": "sw_64"}
_SYSTEMS = {
    "ubuntu": "ubuntu_x86_64",
    "bdcentos": "bdcentos_x86_64",
    "centos": "centos7_x86_64",
    "kylin": "kylin_aarch64",
    "deepin": "deepin_sw6_64",
}
_XFT_CENTOS = "xft_bdcentos6u3_x86_64_gcc82"


def _names(**by_distro: str) -> dict[str, list[str]]:
    return {distro: names.split() for distro, names in by_distro.items()}


# By component: its version, its folder on the server, and each distro's archive names.
PRESETS = {
    "paddle-2023.12": {
        "xre": ("20231203", _PRODUCT, {d: [f"xre-{s}"] for d, s in _SYSTEMS.items()}),
        "xdnn": ("20231203", _PRODUCT, {d: [f"xdnn-{s}"] for d, s in _SYSTEMS.items()}),
        "xccl": (
            "1.1.7.1",
            f"{_PUBLIC}/xccl/release",
            _names(
                ubuntu="xccl_socket-ubuntu_x86_64 xccl_rdma-ubuntu_x86_64",
                bdcentos="xccl_socket-bdcentos_x86_64 xccl_rdma-bdcentos_x86_64",
                centos="xccl_socket-bdcentos_x86_64",
                kylin="xccl_socket-kylin_aarch64",
            ),
        ),
        "xft": (
            "20230602",
            f"{_PUBLIC}/xft/dev",
            _names(ubuntu="xft_ubuntu1604_x86_64", bdcentos=_XFT_CENTOS, centos=_XFT_CENTOS),
        ),
        "xhpc": (
            "20231208",
            f"{_PUBLIC}/xhpc/dev",
            _names(ubuntu="xhpc-ubuntu_x86_64", bdcentos="xhpc-bdcentos_x86_64"),
        ),
        "xpti": ("0.0.1", f"{_PUBLIC}/xpti/dev", {distro: ["xpti"] for distro in _SYSTEMS}),
    },
    "paddle-2025.04": {
        "xre": (
            "5.0.21.19",
            f"{_PUBLIC}/xre/kl3-release",
            _names(ubuntu="xre-ubuntu_2004-x86_64-{}", bdcentos="xre-bdcentos-x86_64-{}"),
        ),
        "xhpc": (
            "dev/20250417",
            f"{_PUBLIC}/xhpc",
            _names(ubuntu="xhpc-ubuntu2004_x86_64", bdcentos="xhpc-bdcentos7_x86_64"),
        ),
        "xccl": (
            "3.0.2.5",
            f"{_PUBLIC}/xccl/release",
            _names(ubuntu="xccl_Linux_x86_64", bdcentos="xccl_bdcentos_x86_64"),
        ),
        "xft": (
            "20250402/xpu3",
            f"{_PUBLIC}/xft_internal/dev",
            _names(ubuntu="xft_internal_ubuntu2004", bdcentos=_XFT_CENTOS),
        ),
        "xpti": ("0.2.0", f"{_PUBLIC}/xpti/dev", _names(ubuntu="xpti", bdcentos="xpti")),
    },
}


def build_mirror(
    folder: Path,
    preset: str = "paddle-2023.12",
    distros: Iterable[str] | None = None,
    *,
    only: Mapping[str, str] | None = None,
    build: Build = Build(),  # noqa: B008
    edit: Callable[[str, Files], object] = lambda component, files: None,
) -> dict[str, Path]:
    """Returns the archives by name. `only` gives the components to build, and their versions."""
    jobs = {}
    for component, (version, place, names) in PRESETS[preset].items():
        if only is not None and (version := only.get(component)) is None:
            continue
        for distro in distros or names:
            arch = "x86_64" if component == "xpti" else _ARCHITECTURES.get(distro, "x86_64")
            for name in names.get(distro, ()):
                path = folder / place / version / f"{name.format(version)}.tar.gz"
                jobs[name.format(version)] = component, version, arch, path

    def write(name: str) -> Path:
        component, version, arch, path = jobs[name]
        label = "".join(filter(lambda c: c not in '"\\', f"{name} {version}"))
        maker = Components(label, arch, preset == "paddle-2025.04", build)
        files = {"LICENSE": NOTICE, **getattr(maker, component)()}
        edit(component, files)
        # Not every archive unpacks to a folder of its own name.
        write_archive(path, "output" if component == "xft" else name, files)
        return path

    with ThreadPoolExecutor(4) as pool:
        return dict(zip(jobs, pool.map(write, jobs), strict=True))
