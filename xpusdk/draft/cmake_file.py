"""Let CMake evaluate a project's file, with every command that acts on the world turned off."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from xpusdk.errors import XpusdkError
from xpusdk.processes import started
from xpusdk.scratch import temporary_folder

MAX_BYTES = 1 << 20
MAX_SECONDS = 60
# The result of a command that was turned off.
NOT_COMPUTED = "<not computed>"

# The options that are on. All others are off.
Options = frozenset[str]

# These only compute. Every other command merely reports its arguments.
_KEPT = re.compile(
    r"(end)?(block|foreach|function|if|macro|while)|break|continue|else|elseif|return"
    r"|cmake_(language|parse_arguments|path)|get_(cmake_property|filename_component)"
    r"|include|list|math|message|option|separate_arguments|set|string|unset|variable_watch"
)
# Paths and arguments reach it as variables, so they stay text.
_DRIVER = r"""
cmake_minimum_required(VERSION 3.18)

function(_xpusdk_say kind name text)
  string(HEX "${text}" text)
  _message(STATUS "xpusdk ${kind} ${name} ${text}")
endfunction()

function(message)
  if(ARGV0 MATCHES "^(FATAL|SEND)_ERROR$")
    list(REMOVE_AT ARGV 0)
    list(JOIN ARGV "" text)
    _xpusdk_say(refusal - "${text}")
  endif()
endfunction()

# The project's own files are read. Modules are not, since they bring ways to download.
macro(include path)
  if(IS_ABSOLUTE "${path}" AND EXISTS "${path}")
    _include("${path}")
  endif()
endmacro()

function(_xpusdk_note_read name access)
  if(access MATCHES "READ_ACCESS")
    _xpusdk_say(read ${name} "")
  endif()
endfunction()

# CMake keeps the last definition as _NAME, so it takes two to put the real one out of reach.
foreach(_xpusdk_command IN LISTS _xpusdk_commands _xpusdk_commands)
  function(${_xpusdk_command})
    _xpusdk_say(arguments - "${ARGV}")
    if("${ARGV}" MATCHES "(^READ;[^;]*|^STRINGS;[^;]*|;OUTPUT_VARIABLE);([^;]+)")
      set("${CMAKE_MATCH_2}" "${_xpusdk_not_computed}" PARENT_SCOPE)
    endif()
  endfunction()
endforeach()

foreach(_xpusdk_name IN LISTS _xpusdk_environment)
  unset(ENV{${_xpusdk_name}})
endforeach()
foreach(_xpusdk_name IN LISTS _xpusdk_options)
  variable_watch(${_xpusdk_name} _xpusdk_note_read)
endforeach()
set(CMAKE_SOURCE_DIR "${_xpusdk_source}")

function(_xpusdk_evaluate)
  _xpusdk_say(start - "")
  foreach(_xpusdk_name IN LISTS _xpusdk_options)
    set(${_xpusdk_name} OFF)
  endforeach()
  foreach(_xpusdk_name IN LISTS ARGN)
    set(${_xpusdk_name} ON)
  endforeach()
  _include("${_xpusdk_file}")
  get_cmake_property(_xpusdk_names VARIABLES)
  list(FILTER _xpusdk_names INCLUDE REGEX "^[A-Za-z0-9_]+$")
  list(FILTER _xpusdk_names EXCLUDE REGEX "^(_xpusdk_|CMAKE_|ARG[CVN][0-9]*$)")
  list(REMOVE_ITEM _xpusdk_names ${_xpusdk_options})
  list(REMOVE_DUPLICATES _xpusdk_names)
  foreach(_xpusdk_name IN LISTS _xpusdk_names)
    string(HEX "${${_xpusdk_name}}" _xpusdk_text)
    string(APPEND _xpusdk_lines "\n-- xpusdk variable ${_xpusdk_name} ${_xpusdk_text}")
    unset(${_xpusdk_name} CACHE)
  endforeach()
  _message(STATUS "${_xpusdk_lines}")
endfunction()
"""


class Evaluation(NamedTuple):
    """What the file did with one set of options."""

    variables: Mapping[str, str]
    # The items of its variables, and the arguments of the commands that were turned off.
    values: frozenset[str]
    options_read: frozenset[str]
    # Its own error message, if it does not accept these options.
    refusal: str | None


def evaluate(
    file: Path,
    options: Iterable[str],
    cases: Sequence[Options],
    source_folder: Path,
    environment: Mapping[str, str],
) -> dict[Options, Evaluation]:
    """Return what the file does in each case. It sees none of the environment."""
    called = re.findall(r"(?m)^[^\w\n]*([A-Za-z]\w*)[ \t]*\(", _text_of(file), re.ASCII)
    commands = _cmake(["--help-command-list"], file, environment).split()
    names = {name.lower() for name in (*commands, *called)}
    variables = {
        "file": file.absolute(),
        "source": source_folder,
        "not_computed": NOT_COMPUTED,
        "options": ";".join(sorted(options)),
        "commands": ";".join(name for name in sorted(names) if not _KEPT.fullmatch(name)),
        "environment": ";".join(name for name in environment if name.isidentifier()),
    }
    definitions = [f"-D_xpusdk_{name}={value}" for name, value in variables.items()]
    calls = "".join(f"_xpusdk_evaluate({' '.join(sorted(case))})\n" for case in cases)
    with temporary_folder() as folder:
        driver = Path(folder, "evaluate.cmake")
        driver.write_text(_DRIVER + calls, encoding="utf-8")
        output = _cmake([*definitions, "-P", str(driver)], file, environment)
    return dict(zip(cases, map(_evaluation, output.split("-- xpusdk start")[1:]), strict=True))


def _text_of(file: Path) -> str:
    if not file.is_file():
        raise XpusdkError("there is no such CMake file", where=file)
    if file.stat().st_size > MAX_BYTES:
        raise XpusdkError(f"the CMake file is over the limit of {MAX_BYTES:,} bytes", where=file)
    return file.read_text(encoding="utf-8", errors="replace")


def _cmake(arguments: Sequence[str], file: Path, environment: Mapping[str, str]) -> str:
    program = shutil.which("cmake", path=environment.get("PATH"))
    if program is None:
        raise XpusdkError(
            "CMake is needed to read this file, and `cmake` is not on PATH",
            where=file,
            hint="install CMake 3.18 or later, for example with `pip install cmake`",
        )
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    try:
        with started(
            [program, *arguments], environment, encoding="utf-8", errors="replace", **pipes
        ) as process:
            output, errors = process.communicate(timeout=MAX_SECONDS)
    except subprocess.TimeoutExpired:
        what = f"CMake did not finish the file within the limit of {MAX_SECONDS} seconds"
        raise XpusdkError(what, where=file) from None
    if process.returncode:
        first = errors[max(errors.find("CMake Error"), 0) :].partition("Call Stack")[0]
        lines = [line.strip() for line in first.splitlines() if line.strip()]
        raise XpusdkError("CMake cannot evaluate the file", where=file, found=lines[:8])
    return output


def _evaluation(output: str) -> Evaluation:
    said: dict[str, list[tuple[str, str]]] = {
        kind: [] for kind in ("variable", "arguments", "read", "refusal")
    }
    for kind, name, digits in re.findall(r"(?m)^-- xpusdk (\w+) (\S+) ?([0-9a-f]*)$", output):
        said[kind].append((name, bytes.fromhex(digits).decode(errors="replace")))
    lists = (text for _, text in said["variable"] + said["arguments"])
    return Evaluation(
        variables=dict(said["variable"]),
        values=frozenset(item for text in lists for item in text.split(";")),
        options_read=frozenset(name for name, _ in said["read"]),
        refusal=next((text for _, text in said["refusal"]), None),
    )
