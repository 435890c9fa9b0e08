"""The shell scripts that stand in for a compiler and a linker. Each is linear in its arguments."""

from __future__ import annotations

import shlex
from pathlib import Path

# Build scripts name the host's folders, and a Python its own. They would outrank the toolchain's.
# So would the glibc of a compiler among the tools, such as gfortran, whose folders Meson passes on.
# A module gets Python's symbols from the interpreter, and -lpython3 may find a static library.
# The loop prints the numbers of the words to keep. XPUSDK_FLAGS has one flag on each line.
_PINNED = r"""case " $* " in
  *-no-undefined[,\ ]* | *defs[,\ ]* | *-unresolved-symbols* | *" @"* | *" -Xlinker -lpython"*) module= ;;
  *.cpython-3*.so\ * | *.abi3.so\ *) case " $* " in *" -shared "*) module=1 ;; *) module= ;; esac ;;
  *) module= ;;
esac
eval "set -- $(number=0 flag=; for word; do
  number=$((number + 1))
  case $flag:$word in
    :-lpython3 | :-lpython3.[0-9]*) [ "$module" ] && continue; folder= ;;
    :-I | :-L | :-isystem | :-idirafter) flag="\"\${$number}\"" && continue ;;
    :-[IL]/* | :-isystem/* | :-idirafter/*) folder=/${word#*/} ;;
    :*) folder= ;;
    *) folder=$word ;;
  esac
  case $folder/ in
    "${XPUSDK_PYTHON:-none}"/include/ | "${XPUSDK_PYTHON:-none}"/lib/) flag= && continue ;;
    */python3* | */pypy* | "${XPUSDK_TREE:-none}"/*) ;;
    *-conda-linux-gnu/sysroot/lib* | *-conda-linux-gnu/sysroot/usr/lib*) flag= && continue ;;
    /usr/include/* | /usr/local/include/* | /lib/* | /lib64/* | /usr/lib/* | /usr/lib64/* | /usr/local/lib/* | /usr/local/lib64/*) flag= && continue ;;
  esac
  printf '%s "${%d}" ' "$flag" $number
  flag=
done)"
set -f; IFS='
'
set -- $XPUSDK_FLAGS "-ffile-prefix-map=${PWD%/}=." $XPUSDK_LATER_FLAGS "$@"
"""
# A first pass only lists the headers and the search path, whatever else the flags ask for.
# With -mneeded, GCC 11 and later note in the file which CPUs it needs, and the tag follows that.
_COMPILER = r"""case " $* " in *" -march=native "*)
  "$program" -mneeded -E -xc /dev/null >/dev/null 2>&1 && set -- "$@" -mneeded
esac
if [ "$XPUSDK_READS" ] && call=$(mktemp -d "$XPUSDK_READS/XXXXXXXX"); then
  unset SUNPRO_DEPENDENCIES
  pwd -P >"$call/folder"
  LC_ALL=C "$program" "$@" -v -M -MF "$call/headers" </dev/null >/dev/null 2>"$call/log"
fi
exec "$program" -B"$folder/" "$@"
"""
# The trace goes to stdout, where build systems also look for the linker's version.
_LINKER = r"""set -- ${LIBRARY_PATH:+-rpath-link "$LIBRARY_PATH"} "$@" $XPUSDK_LINKER_FLAGS
[ "$XPUSDK_READS" ] && call=$(mktemp -d "$XPUSDK_READS/XXXXXXXX") || exec "$program" "$@"
pwd -P >"$call/folder"
"$program" -t "$@" >"$call/libraries"
status=$?
grep ' ' "$call/libraries"
exit $status
"""
TEXTS = (_PINNED, _COMPILER, _LINKER)


def compiler_script(program: Path, folder: Path, *, search_path: str | None = None) -> str:
    """Return the script for a compiler, which is in `folder` with that for its linker.

    A compiler of the host gets the `search_path` in which it was found. Others are pinned.
    """
    if search_path is None:
        return _script(_PINNED + _COMPILER, program=program, folder=folder)
    # ccache, under a compiler's name, would otherwise find this script again.
    return _script(_COMPILER, program=program, folder=folder, PATH=search_path)


def linker_script(program: Path) -> str:
    """Return the script for a linker."""
    return _script(_LINKER, program=program)


def write_script(path: Path, text: str) -> None:
    """Write a script that anyone may run."""
    path.write_text(text, "utf-8", "surrogateescape")
    path.chmod(0o755)


def _script(body: str, **variables: Path | str) -> str:
    lines = (f"{name}={shlex.quote(str(value))}\n" for name, value in variables.items())
    return f"#!/bin/sh\n{''.join(lines)}{body}"
