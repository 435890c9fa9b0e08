"""Real packages from conda-forge and PyPI: xpusdk beside micromamba and auditwheel."""

from __future__ import annotations

import hashlib
import tarfile

from benchmarks.timing import Bench, Case
from standin.nginx import nginx
from standin.real import real_sdist, real_wheel
from xpusdk.lockfile.read import parse

# Otherwise `add` would find the lockfile at the top of this checkout.
_HERE = "--lockfile sdk.lock.toml"
_JIT = "#include <nvJitLink.h>\nint f(void) { unsigned a, b; return nvJitLinkVersion(&a, &b); }"


def compare_with_conda(bench: Bench) -> None:
    bench.shell(f"xpusdk add proj conda:proj {_HERE}; xpusdk mirror mirror")
    pins = parse((bench.work / "sdk.lock.toml").read_text(), "the lockfile").pins
    with nginx(bench.work / "mirror", bench.work / "nginx") as base:
        paths = (url.partition("://")[2] for url in pins)
        lines = (
            f"{base}/{path}#{hashlib.md5((bench.work / 'mirror' / path).read_bytes()).hexdigest()}"
            for path in paths
        )
        (bench.work / "explicit.txt").write_text("\n".join(["@EXPLICIT", *lines, ""]))
        create = (
            "CONDA_PKGS_DIRS=$PWD/peer/pkgs micromamba create -qy -p $PWD/peer/env -f explicit.txt"
        )
        bench.table(
            f"Cold fetch of PROJ's {len(pins)} packages",
            Case("xpusdk fetch", f"xpusdk fetch --mirror {base}", "rm -rf store xpu"),
            Case("micromamba create", create, "rm -rf peer"),
        )


def compare_with_auditwheel(bench: Bench) -> None:
    with tarfile.open(real_sdist("pyproj", "3.7.2")) as sdist:
        sdist.extractall(bench.work, filter="data")
    bench.shell(
        f"mv pyproj-*/* .; xpusdk add proj conda:proj {_HERE}\n"
        "xpusdk run -- python -m build --wheel --outdir input"
    )
    ours = "xpusdk wheel --offline input/*.whl"
    # Ours also copies PROJ's data, which auditwheel cannot.
    bench.table(
        "Assembling pyproj",
        Case("xpusdk wheel, first", ours, "rm -rf wheelhouse store/derived/v1/libraries"),
        Case("xpusdk wheel, next", ours, "rm -rf wheelhouse"),
        Case("auditwheel repair", "auditwheel repair -w peer input/*.whl", "rm -rf peer"),
    )


def toolchain(bench: Bench) -> None:
    bench.shell(
        f"mkdir plain pinned; cd plain; xpusdk add xxhash conda:xxhash {_HERE}; xpusdk run true\n"
        "cd ../pinned; cp ../plain/*.toml .; xpusdk add toolchain gcc:14; xpusdk run true"
    )
    bench._replace(runs=4 * bench.runs).table(
        "xpusdk run -- true",
        Case("with no toolchain", "cd plain; xpusdk run -- true"),
        Case("with a toolchain", "cd pinned; xpusdk run -- true"),
    )


def provider(bench: Bench) -> None:
    wheel, cases = real_wheel("nvidia-nvjitlink-cu12==12.9.86"), []
    for name, flag in (("vendored", ""), ("provided", "--depend")):
        (folder := bench.work / name).mkdir()
        (folder / "ext.c").write_text(_JIT)
        (folder / "pyproject.toml").write_text(
            '[project]\nname = "ext"\nversion = "1"\n[tool.setuptools]\npackages = []\n'
            'ext-modules = [{ name = "ext.jit", sources = ["ext.c"], libraries = ["nvJitLink"] }]'
        )
        bench.shell(
            f"cd {name}; xpusdk add nvjitlink '{wheel}' {flag} {_HERE}\n"
            "xpusdk run -- python -m build --wheel --no-isolation"
        )
        fresh = f"rm -rf {name}/wheelhouse store/derived/v1/libraries"
        cases.append(Case(name, f"cd {name}; xpusdk wheel dist/*.whl", fresh))
    bench.table("An extension on nvJitLink", *cases)
    for output in bench.work.glob("*/wheelhouse/*.whl"):
        print(f"{output.parents[1].name}: {output.stat().st_size:,} bytes")
