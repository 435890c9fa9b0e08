"""Build the projects of projects.toml, run the real work of each, and print a table as Markdown.

It needs PyPI and conda-forge, and takes about an hour. It fails if a wheel was written and then
fails its work.
"""

import argparse
from collections import Counter
from pathlib import Path

import tomli
from platformdirs import user_cache_path

from ecosystem_check import index
from ecosystem_check.trial import FAILS, Project, built_and_used, used


def size_of(wheel: Path | None) -> str:
    return f"{wheel.stat().st_size / 1e6:.2f}" if wheel else "none"


tables = tomli.loads(Path(__file__).with_name("projects.toml").read_text())
parser = argparse.ArgumentParser(prog="scripts/ecosystem", description=__doc__)
parser.add_argument(
    "names", nargs="*", metavar="PROJECT", help=f"of {', '.join(tables)}; default: all"
)
parser.add_argument(
    "--folder",
    type=Path,
    default=user_cache_path("xpusdk-ecosystem"),
    help="for downloads, wheels, logs and the sources of failures (default: %(default)s)",
)
parser.add_argument(
    "--official", action="store_true", help="build nothing, and run the work in official wheels"
)
arguments = parser.parse_args()
if unknown := set(arguments.names) - tables.keys():
    parser.error(f"no such project: {', '.join(unknown)}")

top = arguments.folder.absolute()
(downloads := top / "downloads").mkdir(parents=True, exist_ok=True)
verdicts = Counter[str]()
print("| Project | Outcome | Wheel, MB | Official wheel, MB | Cause |\n|---|---|---|---|---|")
for name in arguments.names or tables:
    project = Project(name, **tables[name])
    official = index.official_wheel(name, project.version, downloads)
    if not arguments.official:
        sdist = index.sdist(name, project.version, downloads)
        outcome = built_and_used(project, sdist, top / "built" / name)
    elif official:
        outcome = used(project, official, top / "official" / name)
    else:
        continue
    verdicts[outcome.verdict] += 1
    sizes, cause = (size_of(outcome.wheel), size_of(official)), outcome.cause.replace("|", "\\|")
    cells = (f"{name} {project.version}", outcome.verdict, *sizes, cause)
    print(f"| {' | '.join(cells)} |", flush=True)

print(f"\n{'; '.join(f'{verdict}: {count}' for verdict, count in verdicts.items())}")
print(f"The logs are in {top}")
raise SystemExit(FAILS in verdicts)
