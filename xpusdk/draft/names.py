"""Guess the package that gets a wheel's libraries."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from functools import reduce
from operator import getitem
from pathlib import Path

import tomli

_NOT_PACKAGES = re.compile(
    r"(?i)tests?|testing|docs?|examples?|bench(marks?)?|scripts|tools|dist"
    r"|_?(build|setup)(_\w+|utils?|tools|ext)?|\w+_(build|setup)"
)
# With an __init__.py, these are still only where a package's sources are kept.
_SOURCE_FOLDERS = ("lib", "src", "python", "source")
# The first argument of setuptools' Extension, or of a class that is derived from it.
_EXTENSION = re.compile(r"""Extension\(\s*(?:name\s*=\s*)?["']([\w.]+)["']""")
# An item of `package_dir`, as Python or setup.cfg spells it.
_PACKAGE_DIR = re.compile(r"""(?<![\w.])(\w+)["']? *[:=] *["']?([\w./-]*)""")
# Where each backend is told the packages, below [tool].
_PACKAGE_KEYS = (
    ("setuptools", "packages"),
    ("setuptools", "packages", "find", "include"),
    ("scikit-build", "wheel", "packages"),
    ("scikit-build", "wheel", "install-dir"),
    ("hatch", "build", "targets", "wheel", "packages"),
    ("flit", "module", "name"),
    ("maturin", "module-name"),
)


def library_dir_for(folder: Path) -> str:
    """Return where the project in this folder should get its libraries."""
    stated = next(_project_names(folder), None)
    name = re.sub(r"\W", "_", stated or folder.name).lower() or "package"
    setup = _text(folder / "setup.py")
    renamed = _package_dirs(folder, setup)
    on_disk = [renamed.get(each, each) for each in _packages_on_disk(folder)]
    extensions = _EXTENSION.findall(setup)
    if namesake := next((each for each in on_disk if each.lower() == name), None):
        return f"{namesake}/libs"
    if name in extensions or any((folder / place / f"{name}.py").exists() for place in ("", "src")):
        # A single module has no folder of its own.
        return f"{name}.libs"
    packages = [
        *(each.partition(".")[0] for each in extensions if "." in each),
        *_listed_packages(setup, on_disk, renamed.values()),
        *_declared_packages(folder),
        *_likely_packages(folder, setup, on_disk, name),
    ]
    if packages:
        return f"{packages[0]}/libs"
    if modules := [*extensions, *_installed_names(folder)]:
        return f"{name if name in modules else modules[0]}.libs"
    return f"{name}/libs" if stated else f"{name}_libs"


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def _package_dirs(folder: Path, setup: str) -> dict[str, str]:
    """The top package that setuptools makes of a folder in `package_dir`, by the folder's name."""
    tables = [
        *re.findall(r"""\bpackage_dir["']?\s*[=:]([^})]*)""", setup),
        *re.findall(r"(?m)^package_dir *=(.*(?:\n[ \t].*)*)", _text(folder / "setup.cfg")),
        str(_in_pyproject(folder, "tool", "setuptools", "package-dir")),
    ]
    pairs = (pair for table in tables for pair in _PACKAGE_DIR.findall(table))
    return {Path(place).name: package for package, place in pairs}


def _listed_packages(setup: str, on_disk: list[str], mapped: Collection[str]) -> Iterator[str]:
    """A variable called `packages` may list other things, so the name needs a second sign."""
    for name in re.findall(r"""\bpackages\s*=\s*\[\s*["'](\w+)""", setup):
        if name in on_disk or name in mapped or not on_disk:
            yield name


def _declared_packages(folder: Path) -> Iterator[str]:
    for keys in _PACKAGE_KEYS:
        value = _in_pyproject(folder, "tool", *keys)
        names = value if isinstance(value, list) else [value]
        for name in (each for each in names if isinstance(each, str)):
            yield from re.findall(r"^(?:(?:src|lib|python)/)?(\w+)", name)


def _likely_packages(folder: Path, setup: str, on_disk: list[str], name: str) -> list[str]:
    """Those that are no helpers of the build, with the one most like the project's name first."""
    if name in (installed := _installed_names(folder)):
        # The project's namesake is no folder, so it is an extension, and the others only use it.
        packages = []
    elif installed:
        packages = [each for each in on_disk if each in installed]
    else:
        imported = re.findall(r"(?m)^[ \t]*(?:from|import) +(\w+)", setup)
        # A setup.py may import its own package for the version.
        packages = [each for each in on_disk if each not in imported or each.lower() in name]
    return sorted(packages, key=lambda each: -SequenceMatcher(None, name, each.lower()).ratio())


def _installed_names(folder: Path) -> list[str]:
    """An sdist of setuptools says what it installs."""
    files = (*folder.glob("*.egg-info/top_level.txt"), *folder.glob("*/*.egg-info/top_level.txt"))
    return [name for file in sorted(files) for name in re.findall(r"(?m)^\w+$", _text(file))]


def _in_pyproject(folder: Path, *keys: str) -> object:
    with suppress(ValueError, LookupError, TypeError):
        return reduce(getitem, keys, tomli.loads(_text(folder / "pyproject.toml")))
    return None


def _project_names(folder: Path) -> Iterator[str]:
    if name := _in_pyproject(folder, "project", "name"):
        yield str(name)
    for file, pattern in (
        ("PKG-INFO", r"(?m)^Name: *([\w.-]+)"),
        ("setup.cfg", r"(?m)^name *[=:] *([\w.-]+)"),
        ("setup.py", r"""\bname\s*=\s*["']([\w.-]+)["']"""),
    ):
        yield from re.findall(pattern, _text(folder / file))[:1]


def _packages_on_disk(folder: Path) -> list[str]:
    """The top packages, in the project's folder or one level below."""
    packages = []
    # Beside a src/ folder, other packages are the project's tools.
    files = [*folder.glob("src/*/__init__.py")]
    for file in sorted(files or [*folder.glob("*/__init__.py"), *folder.glob("*/*/__init__.py")]):
        *above, name = file.parent.relative_to(folder).parts
        is_inner = (
            above
            and above[0] not in _SOURCE_FOLDERS
            and (folder / above[0] / "__init__.py").exists()
        )
        is_other = any(_NOT_PACKAGES.fullmatch(each) or each[0] == "." for each in (*above, name))
        if not (is_inner or is_other or name in _SOURCE_FOLDERS):
            packages.append(name)
    return list(dict.fromkeys(packages))
