"""Install a wheel and what it requires."""

from __future__ import annotations

import configparser
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.records import InvalidRecordEntry
from installer.sources import WheelFile

from xpusdk.assembler.read.wheel import parse_name
from xpusdk.errors import XpusdkError
from xpusdk.events import Report
from xpusdk.tester.conditions import Conditions
from xpusdk.tester.environment import VirtualEnvironment
from xpusdk.tester.pip import pip_install
from xpusdk.tester.requirements import resolve

_MISSING_SEED = re.compile(r"No module named '?(pip|setuptools|pkg_resources)\b")
_DAMAGE = (InstallerError, InvalidRecordEntry, ValueError, KeyError, zipfile.BadZipFile, zlib.error)


class Installation(NamedTuple):
    """The installed files that the project answers for."""

    # Those of the wheel under test, and those of the companions that it requires too.
    tested: Sequence[Path]
    own: frozenset[Path]


def install(
    wheel: Path, environment: VirtualEnvironment, conditions: Conditions, report: Report
) -> Installation:
    """Install the wheel, its dependencies and the requirements of the test."""
    at_hand = [*conditions.companions, *conditions.providers]
    wheels, missing = resolve(wheel, conditions.table.requires, at_hand, environment)
    files = {each: _unpack(each, environment) for each in wheels}
    if missing:
        # With these pins, pip keeps the wheels that are installed, and adds what they require.
        pins = [f"{name.project}=={name.version}" for name in map(parse_name, wheels)]
        pip_install([*pins, *conditions.table.requires], missing, environment, conditions, report)
    own = (path for each in wheels if each not in conditions.providers for path in files[each])
    return Installation(files[wheel], frozenset(own))


def install_seeds(environment: VirtualEnvironment, output: str) -> bool:
    """Add what `python -m venv` gives a user, if the output shows that it was missed.

    Most wheels never miss it, and it takes longer to unpack than they take to test.
    """
    if not _MISSING_SEED.search(output):
        return False
    names = ("pip", "setuptools") if environment.version < (3, 12) else ("pip",)
    absent = [name for name in names if not (environment.site / name).exists()]
    seeds = [wheel for name in absent for wheel in environment.seeds.glob(f"{name}-*.whl")]
    for wheel in seeds:
        _unpack(wheel, environment)
    return bool(seeds)


def _unpack(wheel: Path, environment: VirtualEnvironment) -> list[Path]:
    prefix, site = environment.prefix, environment.site
    places = {"purelib": site, "platlib": site, "data": prefix}
    places |= {"scripts": prefix / "bin", "headers": prefix / "include"}
    destination = SchemeDictionaryDestination(
        {scheme: os.fspath(place) for scheme, place in places.items()},
        interpreter=os.fspath(environment.python),
        script_kind="posix",
        overwrite_existing=True,
    )
    try:
        with WheelFile.open(wheel) as source, warnings.catch_warnings():
            # It warns of each __pycache__ that it leaves out.
            warnings.simplefilter("ignore")
            installer.install(source, destination, {"INSTALLER": b"xpusdk\n"})
    except (AssertionError, configparser.Error):
        raise XpusdkError("the wheel's entry_points.txt is not valid", where=wheel) from None
    except _DAMAGE as error:
        raise XpusdkError("the wheel cannot be installed", where=wheel, found=str(error)) from None
    with zipfile.ZipFile(wheel) as archive:
        paths = [_place_of(name, places) for name in archive.namelist()]
    return [path for path in paths if path.is_file()]


def _place_of(member: str, places: Mapping[str, Path]) -> Path:
    found = re.fullmatch(r"[^/]+\.data/([^/]+)/(.+)", member)
    if found and found[1] in places:
        return places[found[1]] / found[2]
    return places["platlib"] / member
