"""Write a mirror that holds the stand-in SDK."""

import argparse
from pathlib import Path

from standin.mirror import PRESETS, build_mirror
from standin.sources import Build

parser = argparse.ArgumentParser(prog="python -m standin", description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--preset", choices=PRESETS, default="paddle-2023.12")
parser.add_argument("--distro", action="append", help="default: all")
parser.add_argument("--next-xhpc", metavar="VERSION", help="also an XHPC that drops a symbol")
arguments = parser.parse_args()

archives = build_mirror(arguments.folder, arguments.preset, arguments.distro)
if arguments.next_xhpc:
    archives += build_mirror(
        arguments.folder,
        arguments.preset,
        arguments.distro,
        only={"xhpc": arguments.next_xhpc},
        build=Build(has_bfloat16=False),
    )
print(f"wrote {len(archives)} archives of a STAND-IN SDK (no vendor code) to {arguments.folder}")
