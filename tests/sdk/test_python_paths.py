"""Where Python code looks for a library's data."""

import pytest

from xpusdk.sdk.python_paths import expectations


@pytest.mark.parametrize(
    ("source", "prefixes"),
    [
        ('Path(__file__).absolute().parent / "in" / "share" / "v"', ["pkg/sub/in"]),
        ('pathlib.Path(__file__).parent.parent.joinpath("share/v/table")', ["pkg"]),
        (
            'here = os.path.dirname(abspath(__file__))\nos.path.join(here, "share", "v")',
            ["pkg/sub"],
        ),
        ('def f():\n  return dirname(__file__) + "/../data/share/v"', ["pkg/data"]),
        ('__file__; Path(sys.prefix, "share", "v")', []),
        ('Path(__file__).parent / name / "share/v"', []),
        ('Path(__file__).parent / "share/various"', []),
        ('Path(__file__).parent / "../../../share/v"', []),
        ('Path(__file__).parent / "/usr/share/v"', []),
        ('# Path(__file__).parent / "share/v"', []),
        ('print Path(__file__).parent / "share/v"', []),
    ],
)
def test_a_path_counts_if_it_starts_from_the_modules_own_file(source, prefixes):
    found = expectations("pkg/sub/module.py", source.encode(), ["share/v"])
    assert sorted({each.prefix for each in found}) == prefixes
