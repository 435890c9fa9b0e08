"""Print medians, ratios and peak memory as Markdown. Needs nginx, wget, cmake, nm and GNU time."""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from benchmarks import fetching, reviewing, wheels
from benchmarks.timing import Bench
from standin.real import CACHE

SUITES = {
    "fetch": fetching.compare,
    "slow-link": fetching.compare_on_slow_link,
    "wheel": wheels.compare,
    "diff": reviewing.compare,
    "large-fetch": fetching.scale,
    "large-wheel": wheels.scale,
}

parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
parser.add_argument(
    "suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}; default: all"
)
parser.add_argument("--runs", type=int, default=5, help="of each quick command (default: 5)")
parser.add_argument("--slow-runs", type=int, default=1, help="of peers that take minutes; may be 0")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - SUITES.keys():
    parser.error(f"no such suite: {', '.join(unknown)}")
if missing := [tool for tool in ("nginx", "wget", "cmake", "nm", "time") if not shutil.which(tool)]:
    parser.error(f"install {', '.join(missing)} first")

for name in [name for name in os.environ if name.startswith("XPUSDK_")]:
    del os.environ[name]
os.environ["no_proxy"] = "127.0.0.1"
CACHE.mkdir(exist_ok=True)
print(f"{len(os.sched_getaffinity(0))} cores; the SDK is a stand-in, padded with Paddle's code")
for suite in arguments.suites or SUITES:
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        SUITES[suite](Bench(Path(work), arguments.runs, arguments.slow_runs))
