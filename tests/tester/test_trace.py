"""The loader's log, as glibc writes it."""

from pathlib import Path
from types import SimpleNamespace

from xpusdk.tester.trace import LibraryRequest, take_traces

# A fork keeps the file of its parent.
INTERLEAVED = """\
      70:\ttransferring control: python
      70:\tfile=libown.so [0];  needed by /site/ext.so [0]
      70:\t  trying file=/site/libown.so
      71:\tfile=libffi.so.8 [0];  needed by /python/_ctypes.so [0]
      71:\t  trying file=/host/libffi.so.8
      70:\tfile=libown.so [0];  generating link map
      71:\tfile=libffi.so.8 [0];  generating link map
"""


def test_the_lines_of_forked_workers_are_told_apart():
    Path("logs").mkdir()
    Path("logs/loader.70").write_text(INTERLEAVED)
    (trace,) = take_traces(SimpleNamespace(top=Path.cwd()))
    assert trace == [
        LibraryRequest("libown.so", "needed", Path("/site/ext.so"), Path("/site/libown.so")),
        LibraryRequest(
            "libffi.so.8", "needed", Path("/python/_ctypes.so"), Path("/host/libffi.so.8")
        ),
    ]
