"""The layers and the public API of docs/contributing.md and docs/reference/api.md."""

import ast
import graphlib
import re

import pytest

import xpusdk
from support.commands import ROOT

BASE = {"errors", "events", "files", "formats", "processes", "scratch", "text", "urls"}
SDK = BASE | {"lockfile", "elf", "sdk"}
ENGINE = SDK | {"settings", "project", "draft", "fetcher", "builder", "assembler", "review"}
ENGINE |= {"tester", "mending"}
MAY_IMPORT = {
    "lockfile": BASE,
    "elf": BASE,
    "sdk": SDK,
    "draft": SDK,
    "mending": SDK,
    "fetcher": SDK | {"settings"},
    "builder": SDK | {"settings", "fetcher", "project"},
    "assembler": SDK,
    "review": SDK | {"assembler"},
    "tester": SDK | {"assembler"},
    "operations": ENGINE,
    "cli": ENGINE - {"assembler", "builder", "draft", "elf", "sdk", "project"} | {"operations"},
    "backend": ENGINE | {"operations", "cli"},
}
SOURCES = {
    path: path.read_text()
    for folder in ("xpusdk", "xpusdk/fetcher", "xpusdk/assembler")
    for path in (ROOT / folder).rglob("*.py")
}


def imported_parts(text):
    """The parts of xpusdk that a module imports. The package's own API counts as `operations`."""
    parts = {path.stem for path in (ROOT / "xpusdk").iterdir()}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0)
            start = [node.module] if isinstance(node, ast.ImportFrom) else []
            for alias in node.names:
                top, part = f"{'.'.join([*start, alias.name])}.".split(".")[:2]
                if top == "xpusdk" and part != "__version__":
                    yield part if part in parts else "operations"


@pytest.mark.parametrize(
    ("line", "part"),
    [
        ("from xpusdk import review", "review"),
        ("import xpusdk.cli.main", "cli"),
        ("from xpusdk.elf.binary import Binary", "elf"),
        ("from xpusdk import fetch", "operations"),
        ("import xpusdk", "operations"),
    ],
)
def test_every_form_of_import_is_seen(line, part):
    assert list(imported_parts(line)) == [part]


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_each_layer_imports_only_those_below_and_names_no_vendor(package):
    sources = {
        p: text for p, text in SOURCES.items() if p.is_relative_to(ROOT / "xpusdk" / package)
    }
    assert sources
    for path, text in sources.items():
        assert set(imported_parts(text)) <= MAY_IMPORT[package] | {package}, path
        if package != "cli" and path.parent.name != "presets":
            assert not re.search("paddle|kunlun|xhpc|libxpu", text, re.IGNORECASE), path


def import_graph(sources):
    """What each module imports, also for types alone and inside functions."""
    graph = {}
    for module, text in sources.items():
        graph[module] = set()
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                graph[module].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                for name in (f"{node.module}.{alias.name}" for alias in node.names):
                    # The version is set before the package imports anything.
                    if name != "xpusdk.__version__":
                        graph[module].add(name if name in sources else node.module)
    return graph


def circle_in(sources):
    try:
        graphlib.TopologicalSorter(import_graph(sources)).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


@pytest.mark.parametrize(
    "text",
    ["import p.a", "if TYPE_CHECKING:\n from p.a import A", "def f():\n from p import a"],
)
def test_every_form_of_circle_is_seen(text):
    assert circle_in({"p.a": "from p.b import B", "p.b": text})


def test_no_modules_import_each_other_in_a_circle():
    def module(path):
        return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")

    assert circle_in({module(path): text for path, text in SOURCES.items()}) is None


def test_only_settings_reads_the_environment():
    readers = [
        path.name
        for path, text in SOURCES.items()
        if any(
            isinstance(node, ast.Attribute) and ast.unparse(node) in ("os.environ", "os.getenv")
            for node in ast.walk(ast.parse(text))
        )
    ]
    assert readers == ["settings.py"]


def test_each_class_says_what_it_is():
    nodes = (node for text in SOURCES.values() for node in ast.walk(ast.parse(text)))
    assert [n.name for n in nodes if isinstance(n, ast.ClassDef) and not ast.get_docstring(n)] == []


def test_no_two_public_classes_have_one_name():
    nodes = (node for text in SOURCES.values() for node in ast.parse(text).body)
    names = [n.name for n in nodes if isinstance(n, ast.ClassDef) and not n.name.startswith("_")]
    assert {name for name in names if names.count(name) > 1} == set()


def test_the_public_api_is_the_documented_one():
    manual = (ROOT / "docs/reference/api.md").read_text()
    assert len(xpusdk.__all__) == 22
    for name in xpusdk.__all__:
        assert getattr(xpusdk, name)
        assert f"`{name}" in manual


def test_the_api_reports_through_a_callback_and_prints_nothing(xre4, capfd):
    events = []
    result = xpusdk.fetch(xpusdk.Settings(distro="centos", report=events.append))
    assert result.versions == {"xre": "20231203", "xdnn": "20231203", "xccl": "1.1.7.1"}
    assert {type(event) for event in events} == {xpusdk.Note, xpusdk.Progress}
    assert capfd.readouterr() == ("", "")
