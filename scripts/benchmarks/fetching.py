"""`xpusdk fetch` beside wget + tar + cp, CMake and Nix."""

from __future__ import annotations

import hashlib
import shutil
from pathlib import Path

from benchmarks import sdk
from benchmarks.throttle import throttled
from benchmarks.timing import Bench, Case
from standin.archive import Files
from standin.nginx import nginx

_USED = ("xre-ubuntu_x86_64", "xccl_socket-ubuntu_x86_64", "xhpc-ubuntu_x86_64")
# The vendor's script also downloads these, and uses neither.
_UNUSED = ("xdnn-ubuntu_x86_64", "xft_ubuntu1604_x86_64")
_COPIES = """
mkdir -p xpu/include/xpu xpu/include/xhpc/xblas xpu/include/xhpc/xfa xpu/lib
cp -r xhpc-*/xblas/include/* xpu/include/xhpc/xblas; cp -r xhpc-*/xblas/so/* xpu/lib
cp -r xhpc-*/xdnn/include/* xpu/include; cp -r xhpc-*/xdnn/so/* xpu/lib
cp -r xhpc-*/xfa/include/* xpu/include/xhpc/xfa; cp -r xhpc-*/xfa/so/* xpu/lib
cp -r xre-*/include/xpu/* xpu/include/xpu; cp -r --remove-destination xre-*/so/libxpurt* xpu/lib
cp -r xccl_*/include/* xpu/include/xpu; cp -r xccl_*/so/* xpu/lib
"""
_FRESH = "rm -rf peer; mkdir peer"


def _archives(mirror: Path, base: str, names: tuple[str, ...]) -> dict[str, Path]:
    files = (next(mirror.rglob(f"{name}.tar.gz")) for name in names)
    return {f"{base}/{file.relative_to(mirror)}": file for file in files}


def _ours(base: str, name: str = "xpusdk fetch", flags: str = "") -> Case:
    return Case(name, f"xpusdk fetch --mirror {base} {flags}", "rm -rf store xpu")


def _scripts(mirror: Path, base: str) -> list[Case]:
    def script(names: tuple[str, ...]) -> str:
        steps = (
            f"wget -q {url} -O a.tgz; tar xf a.tgz\n" for url in _archives(mirror, base, names)
        )
        return f"cd peer\n{''.join(steps)}{_COPIES}"

    return [
        Case("wget + tar + cp, as the vendor's script", script(_USED + _UNUSED), _FRESH),
        Case("wget + tar + cp, used archives only", script(_USED), _FRESH),
    ]


def compare(bench: Bench) -> None:
    mirror = sdk.mirror("plain")
    sdk.lock(bench, mirror)
    with nginx(mirror, bench.work / "nginx") as base:
        archives = _archives(mirror, base, _USED)
        (bench.work / "fetch.cmake").write_text(
            "".join(
                f"file(DOWNLOAD {url} peer/{file.name} "
                f"EXPECTED_HASH SHA256={hashlib.sha256(file.read_bytes()).hexdigest()})\n"
                f"file(ARCHIVE_EXTRACT INPUT peer/{file.name} DESTINATION peer)\n"
                for url, file in archives.items()
            )
        )
        peers = [*_scripts(mirror, base), Case("CMake (no tree)", "cmake -P fetch.cmake", _FRESH)]
        if shutil.which("nix-prefetch-url"):
            nix = 'XDG_CACHE_HOME="$PWD/peer" nix-prefetch-url --store "$PWD/peer" --unpack'
            commands = "\n".join(f"{nix} {url}" for url in archives)
            peers.append(Case("Nix (no tree)", commands, f"chmod -R u+w peer\n{_FRESH}"))
        bench.table("Cold fetch", _ours(base), *peers)
    warm = bench.table(
        "Warm store, new tree",
        Case("xpusdk fetch", "xpusdk fetch --offline", "rm -rf xpu"),
        Case("cp -r", "cp -r xpu peer", "chmod -R u+w peer || true; rm -rf peer"),
        Case("xpusdk start-up", "xpusdk fetch --offline"),
    )
    allowance = warm["cp -r"] + warm["xpusdk start-up"]
    print(f"\nThat is {warm['xpusdk fetch'] / allowance:.2f} times cp -r plus our start-up.")
    bench._replace(runs=4 * bench.runs).table(
        "Nothing to do",
        Case('python -c "import typer"', 'python -c "import typer"'),
        Case("xpusdk fetch", "xpusdk fetch --offline"),
    )


def compare_on_slow_link(bench: Bench) -> None:
    mirror = sdk.mirror("plain")
    sdk.lock(bench, mirror)
    with nginx(mirror, bench.work / "nginx") as origin, throttled(origin, 10e6) as base:
        scripts = [case._replace(slow=True) for case in _scripts(mirror, base)]
        bench.table("Cold fetch, 10 MB/s a connection", _ours(base), *scripts)


def _tenfold(component: str, files: Files) -> None:
    for name, data in list(files.items()):
        if isinstance(data, bytes) and len(data) > 1 << 20:
            # Each differs, so that the store can't keep them as one.
            files.update({f"{name}.{copy}": data + bytes([copy]) for copy in range(9)})


def scale(bench: Bench) -> None:
    tenfold = {"only": {"xhpc": "20231208", "xccl": "1.1.7.1"}, "edit": _tenfold}
    small, large = sdk.mirror("plain"), sdk.mirror("tenfold", tenfold)
    sdk.lock(bench, small)
    sdk.lock(bench, large, "large.toml")
    with nginx(small.parent, bench.work / "nginx") as base:
        bench.table(
            "Cold fetch, by size",
            _ours(f"{base}/plain", "the benchmark SDK"),
            _ours(f"{base}/tenfold", "ten times the bytes", "--lockfile large.toml"),
        )
