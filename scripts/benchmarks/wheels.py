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
_HUGE_BYTES = 2_200_000_000
# GNU time can't tell Python's own peak from patchelf's.
_MATRIX = """python -c '
import glob, resource, time, xpusdk
start = time.perf_counter()
result = xpusdk.wheel(glob.glob("matrix/*.whl"), xpusdk.Settings(offline=True), split={split})
own, patchelf = (resource.getrusage(who).ru_maxrss * 1024 / 1e6 for who in (0, -1))
size = sum(wheel.size for wheel in result.wheels) / 1e9
seconds = time.perf_counter() - start
print(f"{{seconds:.1f}} | {{own:.0f}} | {{patchelf:.0f}} | {{size:.2f}}")' > row"""


def _make_input(bench: Bench) -> None:
    bench.shell(
        f"{_COMPILE}\nwheel unpack '{sdk.paddle_wheel()}' -d tree; mkdir input\n"
        "cp libkernels.so tree/*/paddle/base; wheel pack tree/* -d input; rm -r tree"
    )


def compare(bench: Bench) -> None:
    sdk.lock(bench, sdk.mirror("plain"))
    _make_input(bench)
    by_hand = Case("wheel unpack, cp, patchelf, wheel pack", _BY_HAND, "rm -rf peer", slow=True)
    medians = bench.table(
        "Paddle 2.6.2 and the SDK",
        Case("xpusdk wheel, first", _OURS, _FIRST),
        Case("xpusdk wheel, next", _OURS, "rm -rf wheelhouse"),
        by_hand,
        Case("xpusdk check of the result", "xpusdk check --offline wheelhouse/*.whl"),
    )
    if bench.slow_runs:
        ours, theirs = (
            next((bench.work / folder).glob("*.whl")).stat().st_size
            for folder in ("wheelhouse", "peer")
        )
        speedup = medians[by_hand.name] / medians["xpusdk wheel, next"]
        print(f"\nThe next wheel is {speedup:.1f} times faster than by hand.")
        print(f"Sizes: {ours:,} bytes against {theirs:,} ({ours / theirs - 1:+.1%}).")
    ratio = medians["xpusdk check of the result"] / medians["xpusdk wheel, next"]
    print(f"check takes {ratio:.2f} times as long as the next wheel.")


def compare_tags(bench: Bench) -> None:
    paddle = f"'{sdk.paddle_wheel()}'"
    bench.table(
        "Tag and proof",
        # It rightly fails: the wheel claims a tag that it doesn't earn.
        Case("xpusdk check, Paddle 2.6.2", f"xpusdk check --offline {paddle}", exit_codes=(1,)),
        Case("auditwheel show, Paddle 2.6.2", f"auditwheel show {paddle}", slow=True),
    )


def matrix(bench: Bench) -> None:
    """The library that needs a patch is the 2.2 GB one."""
    code, filler = sdk.filler()["xpuapi"].read_bytes(), bench.work / "filler"
    with filler.open("wb") as file:
        while left := _HUGE_BYTES - file.tell():
            file.write(code[:left])
    huge = {"only": {"xhpc": "20231208"}, "build": Build(filler={"xpu_flash_attention": filler})}
    sdk.lock(bench, sdk.mirror("huge", huge))
    filler.unlink()
    _make_input(bench)
    (built,), folder = bench.work.glob("input/*.whl"), bench.work / "matrix"
    folder.mkdir()
    for minor in range(10, 15):
        (folder / built.name.replace("cp311", f"cp3{minor}")).hardlink_to(built)
    columns = "Five Pythons, 2.2 GB library | s | xpusdk MB | patchelf MB | Wheels GB | Scratch GB"
    print(f"\n| {columns} |\n|---|--:|--:|--:|--:|--:|")
    for name, split in (("xpusdk wheel", "None"), ("xpusdk wheel --split", '"paddle-sdk"')):
        bench.shell(f"{_FIRST}; sync")
        scratch = bench.peak_scratch(_MATRIX.format(split=split))
        print(
            (f"| {name} | {(bench.work / 'row').read_text().strip()} | {scratch / 1e9:.2f} |"),
            flush=True,
        )
