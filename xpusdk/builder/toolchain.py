"""The pinned compiler: the files that xpusdk adds to it, and the variables that select it."""

from __future__ import annotations

import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from xpusdk.builder import wrappers
from xpusdk.builder.tools.folder import Additions, ready_folder
from xpusdk.errors import XpusdkError
from xpusdk.fetcher.tree.cmake_options import cmake_text
from xpusdk.fetcher.tree.stamp import OWN
from xpusdk.lockfile.plan import Plan
from xpusdk.settings import Config

BIN, RUNTIME = f"{OWN}/bin", f"{OWN}/runtime"
# Through these, the host's headers, libraries and programs would reach the compiler.
HOST_VARIABLES = (
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "PKG_CONFIG_PATH"),
    *("LDSHARED", "LDCXXSHARED", "CPP", "LD", "AS", "GCC_EXEC_PREFIX", "COMPILER_PATH"),
    "LD_RUN_PATH",
)
_CMAKE_FILE = f"{OWN}/toolchain.cmake"
_COMPILERS = {"cc": "gcc", "gcc": "gcc", "c++": "g++", "g++": "g++", "cpp": "cpp"}
# With the triplet in front, these are what conda's own wrappers run, such as mpicc and h5cc.
_CONDA_NAMES = ("cc", "gcc", "c++", "g++")
_BINUTILS = (
    *("ar", "as", "nm", "objcopy", "objdump", "ranlib", "readelf", "strip"),
    *("gcc-ar", "gcc-nm", "gcc-ranlib"),
)
_PROGRAMS = {
    "CC": "gcc",
    "CXX": "g++",
    "AR": "ar",
    "RANLIB": "ranlib",
    "STRIP": "strip",
    "NM": "nm",
}
_RUNTIME_LIBRARY = re.compile(r"lib(stdc\+\+|gcc_s|gomp|atomic|quadmath)\.so\.\d+")
_CMAKE = """\
set(CMAKE_C_COMPILER "{folder}/gcc")
set(CMAKE_CXX_COMPILER "{folder}/g++")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
# The compiler does not look in these, so find_library and find_path must not either.
foreach(_xpusdk_prefix "" /usr /usr/local)
  foreach(_xpusdk_folder include include/{arch}-linux-gnu lib lib64 lib/{arch}-linux-gnu)
    list(APPEND CMAKE_SYSTEM_IGNORE_PATH "${{_xpusdk_prefix}}/${{_xpusdk_folder}}")
  endforeach()
endforeach()
set(CMAKE_SYSTEM_IGNORE_PREFIX_PATH / /usr /usr/local /usr/X11R6 /usr/pkg /opt)
"""


def require_native(distro: str, arch: str) -> None:
    """Fail if this machine cannot run a distro's tools."""
    if arch != platform.machine():
        raise XpusdkError(
            f"{distro} is for {arch}, and its tools cannot cross-compile on {platform.machine()}",
            hint=f"run this on a machine with {arch}, or choose another distro with --distro",
        )


def ready_toolchain(plan: Plan, config: Config) -> Path:
    """Return the folder of the plan's toolchain."""
    require_native(plan.selection.distro, plan.arch)
    additions = Additions(_add_own_files, (*wrappers.TEXTS, _CMAKE, *_CONDA_NAMES))
    return ready_folder(plan.toolchain, "the toolchain", config, additions).root


def sysroot_of(plan: Plan, config: Config) -> Path | None:
    """Return the folder that has the distro's glibc in lib64/, or None without a toolchain."""
    if not plan.toolchain:
        return None
    return next(ready_toolchain(plan, config).glob("*-conda-linux-gnu/sysroot"), None)


def toolchain_variables(root: Path, tree: Path, stand_ins: Mapping[Path, str]) -> dict[str, str]:
    """Return the variables that select it. `stand_ins` has what binaries call some folders."""
    variables = {name: str(root / BIN / program) for name, program in _PROGRAMS.items()}
    names = {**stand_ins, tree: "/sdk", root: "/toolchain"}
    flags = []
    if headers := _python_headers(tree):
        flags.append(f"-idirafter{headers}")
        names[headers] = "/python"
    return variables | {
        "CMAKE_TOOLCHAIN_FILE": str(root / _CMAKE_FILE),
        "PKG_CONFIG_LIBDIR": str(tree / "pkgconfig"),
        "XPUSDK_TOOLCHAIN": str(root),
        "XPUSDK_LATER_FLAGS": "\n".join([*flags, prefix_maps(names)]),
    }


def prefix_maps(stand_ins: Mapping[Path, str]) -> str:
    """Return the flags that rename folders, one on each line. GCC takes the last that matches."""
    folders = sorted(stand_ins, key=lambda folder: len(folder.parts))
    return "\n".join(f"-ffile-prefix-map={each}={stand_ins[each]}" for each in folders)


def _python_headers(tree: Path) -> Path | None:
    """Debian keeps a part of Python's headers in /usr/include/TRIPLET, among the host's own."""
    view = tree / OWN / "python-headers"
    for folder in Path("/usr/include").glob("*-linux-gnu/python3*"):
        with suppress(OSError):
            (view / folder.parent.name).mkdir(parents=True, exist_ok=True)
            (view / folder.parent.name / folder.name).symlink_to(folder)
    return view if view.is_dir() else None


def _add_own_files(staged: Path, root: Path) -> None:
    if not (compilers := sorted(staged.glob("bin/*-conda-linux-gnu-gcc"))):
        expected = "bin/*-conda-linux-gnu-gcc"
        raise XpusdkError("the toolchain's packages hold no GCC", expected=expected)
    triplet = compilers[0].name.removesuffix("-gcc")
    for folder in (BIN, RUNTIME, "lib/bfd-plugins"):
        (staged / folder).mkdir(parents=True, exist_ok=True)
    for alias, name in _COMPILERS.items():
        script = wrappers.compiler_script(root / f"bin/{triplet}-{name}", root / BIN)
        wrappers.write_script(staged / BIN / alias, script)
    for alias in ("ld", "ld.bfd"):
        script = wrappers.linker_script(root / f"bin/{triplet}-ld")
        wrappers.write_script(staged / BIN / alias, script)
    for name in _BINUTILS:
        (staged / BIN / name).symlink_to(f"../../bin/{triplet}-{name}")
    for alias in _CONDA_NAMES:
        (staged / BIN / f"{triplet}-{alias}").symlink_to(alias)
    for library in staged.glob("lib/lib*.so.*"):
        if _RUNTIME_LIBRARY.fullmatch(library.name):
            (staged / RUNTIME / library.name).symlink_to(f"../../lib/{library.name}")
    # With it, ar, nm and ranlib can read the symbols of -flto objects.
    for plugin in staged.glob("libexec/gcc/*/*/liblto_plugin.so"):
        with suppress(FileExistsError):
            link = staged / "lib/bfd-plugins" / plugin.name
            link.symlink_to(f"../../{plugin.relative_to(staged)}")
    text = _CMAKE.format(folder=cmake_text(str(root / BIN)), arch=platform.machine())
    (staged / _CMAKE_FILE).write_text(text, "utf-8")
