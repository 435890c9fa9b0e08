"""`xpusdk wheel` and `check` beside `wheel`, patchelf and auditwheel."""

from __future__ import annotations

from benchmarks import sdk
from benchmarks.timing import Bench, Case
from standin.real import CACHE
from standin.sources import Build

_KERNELS = CACHE.parent / "examples/paddle-mini/kernels.c"
_COMPILE = (
    f"xpusdk run --offline -- cc -shared -fPIC '{_KERNELS}' -o libkernels.so "
    "-lxpuapi -lxpurt -lxpu_blas -lxpu_flash_attention"
)
_BY_HAND = """
wheel unpack input/*.whl -d peer; cd peer/*/
cp -L ../../xpu/lib/{libxpuapi.so,libxpurt.so*,libxpu_blas.so,libxpu_flash_attention.so} paddle/libs
cp -r ../../xpu/include/* paddle/include
patchelf --set-rpath '$ORIGIN' paddle/libs/libxpu_flash_attention.so
patchelf --set-rpath '$ORIGIN/../libs' paddle/base/libkernels.so
wheel pack . -d ..
"""
_OURS = "xpusdk wheel --offline input/*.whl"
_FIRST = "rm -rf wheelhouse store/derived/v1/libraries"
# Python's own peak and its children's, which GNU time can't tell apart.
_PEAKS = """python -c '
import glob, resource, xpusdk
xpusdk.wheel(glob.glob("input/*.whl"), xpusdk.Settings(offline=True))
own, patchelf = (resource.getrusage(who).ru_maxrss * 1024 / 1e6 for who in (0, -1))
print(f"Peak memory: {own:.0f} MB in xpusdk, {patchelf:.0f} MB in patchelf.")' > peaks"""


def _make_input(bench: Bench) -> None:
    bench.shell(
        f"{_COMPILE}\nwheel unpack '{sdk.paddle_wheel()}' -d tree; mkdir input\n"
        "cp libkernels.so tree/*/paddle/base; wheel pack tree/* -d input; rm -r tree"
    )


def _print_peaks(bench: Bench) -> None:
    bench.shell(f"{_FIRST}\n{_PEAKS}")
    print(f"\n{(bench.work / 'peaks').read_text().strip()}")


def compare(bench: Bench) -> None:
    sdk.lock(bench, sdk.mirror("plain"))
    _make_input(bench)
    repair = "LD_LIBRARY_PATH=xpu/lib auditwheel repair input/*.whl -w repaired"
    by_hand = Case("wheel unpack, cp, patchelf, wheel pack", _BY_HAND, "rm -rf peer", slow=True)
    medians = bench.table(
        "Paddle 2.6.2 and the SDK",
        Case("xpusdk wheel, first", _OURS, _FIRST),
        Case("xpusdk wheel, next", _OURS, "rm -rf wheelhouse"),
        by_hand,
        Case("auditwheel repair, which then refuses", repair, slow=True, exit_codes=(1, 2)),
    )
    if bench.slow_runs:
        ours, theirs = (
            next((bench.work / folder).glob("*.whl")).stat().st_size
            for folder in ("wheelhouse", "peer")
        )
        speedup = medians[by_hand.name] / medians["xpusdk wheel, next"]
        print(f"\nThe next wheel is {speedup:.1f} times faster than by hand.")
        print(f"Sizes: {ours:,} bytes against {theirs:,} ({ours / theirs - 1:+.1%}).")
    _print_peaks(bench)
    paddle = f"'{sdk.paddle_wheel()}'"
    bench.table(
        "Tag and proof",
        # It rightly fails: the wheel lacks the SDK, and claims a tag that it doesn't earn.
        Case("xpusdk check, Paddle 2.6.2", f"xpusdk check --offline {paddle}", exit_codes=(1,)),
        Case("xpusdk check, with the SDK", "xpusdk check --offline wheelhouse/*.whl"),
        Case("auditwheel show, Paddle 2.6.2", f"auditwheel show {paddle}", slow=True),
    )


def scale(bench: Bench) -> None:
    """The library that needs a patch is the 2 GB one."""
    code, filler = sdk.filler()["xpuapi"].read_bytes(), bench.work / "filler"
    with filler.open("wb") as file:
        for _ in range(9):
            file.write(code)
    huge = {"only": {"xhpc": "20231208"}, "build": Build(filler={"xpu_flash_attention": filler})}
    sdk.lock(bench, sdk.mirror("huge", huge))
    _make_input(bench)
    bench._replace(runs=1).table("With a 2 GB library", Case("xpusdk wheel, first", _OURS, _FIRST))
    _print_peaks(bench)
