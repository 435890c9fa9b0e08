"""What a wheel was given, as CycloneDX 1.6 in `.dist-info/sboms/` (PEP 770)."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from packaging.utils import canonicalize_name

from xpusdk import __version__
from xpusdk.assembler.generate.package_facts import (
    Role,
    component_roles,
    licence_label,
    package_url,
    stated_licence,
)
from xpusdk.assembler.read.reader import WheelReader, open_wheel
from xpusdk.assembler.read.wheel import Wheel, WheelName
from xpusdk.errors import XpusdkError
from xpusdk.lockfile import rules
from xpusdk.lockfile.model import grouped
from xpusdk.lockfile.names import BY_HASH, package_name
from xpusdk.lockfile.plan import Archive
from xpusdk.lockfile.selection import Selection
from xpusdk.lockfile.table import Table, matching, one_of
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.steps import root_of

PATH = "sboms/xpusdk.cdx.json"
FORMAT_VERSION = 1


class Provenance(NamedTuple):
    """Where a component came from."""

    version: str
    # The archive's, or None for an override.
    sha256: str | None
    # The tree hash of an override's contents.
    override: str | None

    def __str__(self) -> str:
        return f"{self.version}, " + (
            f"sha256 {self.sha256}" if self.sha256 else f"an override with contents {self.override}"
        )


class AddedFile(NamedTuple):
    """A file that a component gave the wheel."""

    component: str
    sha256: str
    # In the SDK, before any patch or strip. None for a stub.
    original: str | None


class Recorded(NamedTuple):
    """What an SBOM says."""

    selection: Selection
    origins: Mapping[str, Provenance]
    # By install path.
    files: Mapping[str, AddedFile]
    # The project that holds the SDK's files after a split. Both wheels name it.
    shared: str | None = None
    # That wheel's version, where it is not this one's.
    shared_version: str | None = None
    # The x86-64 level that was accepted.
    isa_level: int = 1
    # The Requires-Dist lines that were added for providers.
    requirements: tuple[str, ...] = ()
    # Those that were added for the release's other architectures.
    required_elsewhere: tuple[str, ...] = ()
    # The private names for dlopen in the wheel's own binaries, and what each stands for.
    plain_texts: Mapping[str, str] = {}
    # The versions of the programs that made the wheel, by name.
    tools: Mapping[str, str] = {}
    # With a toolchain: the `python` and the `backend` that built the project.
    build: Mapping[str, str] = {}
    # Whether it says which components ship. Releases up to 0.3.0 did not.
    states_roles: bool = True

    @property
    def overrides(self) -> list[str]:
        """The components that are not the pinned ones."""
        return [name for name, origin in self.origins.items() if origin.override]


@cache
def tool_versions() -> dict[str, str]:
    """Of the programs and libraries that shape a wheel's bytes."""
    others = {name: metadata.version(name) for name in ("auditwheel", "patchelf", "zlib-ng")}
    return {"xpusdk": __version__, **others}


def origins(sdk: ResolvedSdk) -> dict[str, Provenance]:
    """Return where each of the SDK's archives came from."""

    def of(archive: Archive) -> Provenance:
        if archive.pin:
            return Provenance(archive.version, archive.pin.sha256, override=None)
        tree = sdk.contents[archive.component]
        return Provenance(archive.version, None, tree.content_hash(root_of(archive, tree)))

    return {name: of(archive) for name, archive in sdk.plan.archives.items()}


def write(name: WheelName, sdk: ResolvedSdk, recorded: Recorded) -> bytes:
    """With no time and no serial number, which would differ from run to run."""
    project = canonicalize_name(name.project)
    purl = f"pkg:pypi/{project}@{quote(name.version)}"
    files = grouped((file.component, path) for path, file in sorted(recorded.files.items()))
    components = [
        _component(sdk, component, origin, files.get(component, []), recorded)
        for component, origin in sorted(recorded.origins.items())
    ]
    tools: list[dict[str, object]] = [
        {"type": "application", "name": tool, "version": version}
        for tool, version in recorded.tools.items()
    ]
    # Several tools may bring one package.
    parts = {each.public_url: each for each in sdk.plan.tools.values() if each.pin}
    tools += map(_tool_part, parts.values())
    if recorded.states_roles:
        roles = _roles(sdk, recorded)
        components = [_with_role(each, roles[str(each["name"])]) for each in components]
    needed = [each["bom-ref"] for each in components if each.get("scope") != "excluded"]
    selection = recorded.selection
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "component": {
                "type": "library",
                "bom-ref": purl,
                "name": project,
                "version": name.version,
                "purl": purl,
            },
            "tools": {"components": tools},
            "properties": _properties(
                format=str(FORMAT_VERSION),
                distro=selection.distro,
                features=",".join(sorted(selection.features)),
                shared=recorded.shared,
                shared_version=recorded.shared_version,
                python=recorded.build.get("python"),
                backend=recorded.build.get("backend"),
                requires="\n".join(recorded.requirements) or None,
                requires_elsewhere="\n".join(recorded.required_elsewhere) or None,
                aliases="\n".join(map("=".join, recorded.plain_texts.items())) or None,
                isa=str(recorded.isa_level) if recorded.isa_level > 1 else None,
            ),
        },
        "components": components,
        "dependencies": [{"ref": purl, "dependsOn": needed}],
    }
    return json.dumps(document, indent=1).encode() + b"\n"


def of_wheel(reader: WheelReader) -> Recorded | None:
    """Return what the wheel's SBOM says, or None if it has none."""
    data = reader.info(PATH)
    return None if data is None else parse(data, reader.path)


def with_plain_texts(wheel: Wheel, recorded: Recorded | None) -> Wheel:
    """Return the wheel, whose own binaries now know what their private names stand for."""
    if not (recorded and recorded.plain_texts):
        return wheel
    texts = tuple(recorded.plain_texts.items())
    own = {p: each for p, each in wheel.binaries.items() if p not in recorded.files}
    told = {path: each._replace(plain_texts=texts) for path, each in own.items()}
    return replace(wheel, binaries={**wheel.binaries, **told})


def of_file(path: Path) -> Recorded | None:
    """Return what a wheel on disk records, or None unless it is one that xpusdk made."""
    try:
        with open_wheel(path) as reader:
            return of_wheel(reader)
    except (XpusdkError, OSError):
        return None


def _component(
    sdk: ResolvedSdk, name: str, origin: Provenance, paths: Iterable[str], recorded: Recorded
) -> dict[str, object]:
    archive = sdk.plan.archives[name]
    # `check` has no runtimes at hand, and must be able to write the same text.
    licence = None if name in sdk.plan.tools else stated_licence(sdk.contents[name])
    source = (
        _source(archive) if origin.sha256 else {"properties": _properties(override=origin.override)}
    )
    return {
        "type": "library",
        "bom-ref": f"xpusdk:{name}",
        "name": name,
        "version": origin.version,
        "purl": package_url(archive),
        **({"licenses": [licence]} if licence else {}),
        **source,
        "components": [_file(path, recorded.files[path]) for path in paths],
    }


def _roles(sdk: ResolvedSdk, recorded: Recorded) -> dict[str, Role]:
    shipped = {file.component for path, file in recorded.files.items() if ".dist-info/" not in path}
    return component_roles(sdk, shipped, is_split=recorded.shared is not None)


def _with_role(component: dict[str, Any], role: Role) -> dict[str, object]:
    """CycloneDX's `excluded` is for what is not there at run time."""
    return {
        **component,
        "scope": "excluded" if role == "build" else "required",
        "properties": [*component.get("properties", ()), *_properties(role=role)],
    }


def shipped_licences(sdk: ResolvedSdk, recorded: Recorded) -> dict[str, str]:
    """Return the licence of each component whose code is in the wheel, or where to read it."""
    files = grouped((entry.component, path) for path, entry in sdk.licences())
    roles = _roles(sdk, recorded)
    shipped = (name for name in sorted(roles) if roles[name] in ("vendored", "compiled-in"))
    return {name: licence_label(sdk.contents[name], files.get(name, [])) for name in shipped}


def _tool_part(archive: Archive) -> dict[str, object]:
    name, version = archive.component, archive.version
    if archive.source.is_prefix or archive.file_name.endswith(".whl"):
        name, version = package_name(archive.url)
    facts = {"name": name, "version": version, "purl": package_url(archive)}
    return {"type": "application", **facts, **_source(archive)}


def _source(archive: Archive) -> dict[str, object]:
    facts: dict[str, object] = {"hashes": _hashes(archive.require_pin().sha256)}
    if not archive.public_url.startswith(BY_HASH):
        url = quote(archive.public_url, "/:%=&@+,;$")
        facts["externalReferences"] = [{"type": "distribution", "url": url}]
    return facts


def _file(path: str, file: AddedFile) -> dict[str, object]:
    facts = _properties(original=file.original) or _properties(generated="forwarder")
    return {"type": "file", "name": path, "hashes": _hashes(file.sha256), "properties": facts}


def _hashes(sha256: str) -> list[dict[str, str]]:
    return [{"alg": "SHA-256", "content": sha256}]


def _properties(**values: str | None) -> list[dict[str, str]]:
    return [
        {"name": f"xpusdk:{key.replace('_', '-')}", "value": value}
        for key, value in values.items()
        if value is not None
    ]


def parse(data: bytes, wheel: Path) -> Recorded:
    """Return what an SBOM says. It may be a stranger's, so it is validated as a lockfile is."""
    what = f"the wheel's {PATH} is malformed"
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise XpusdkError(what, where=wheel, found=str(error)) from None
    problems: list[XpusdkError] = []
    top = Table({"sbom": document}, "", problems).table("sbom")
    facts = _read_properties(header := top.table("metadata", required=True))
    form = facts.text("format", matching("[0-9]{1,9}", "a number"))
    if not problems and int(form) > FORMAT_VERSION:
        raise XpusdkError(
            "the wheel's SBOM was written by a newer xpusdk", where=wheel, hint="upgrade xpusdk"
        )
    components = {item.text("name", rules.archive_name): item for item in top.array("components")}
    features = filter(None, facts.value("features", str, "", required=True).split(","))
    isa = facts.optional_text("isa", one_of(["2", "3", "4"]))
    recorded = Recorded(
        selection=Selection(
            facts.text("distro", rules.name),
            frozenset(facts.checked("features", each, rules.name) for each in features),
        ),
        origins={name: _read_origin(item) for name, item in components.items()},
        files=dict(pair for name, item in components.items() for pair in _read_files(name, item)),
        shared=facts.optional_text("shared", matching(r"[a-z0-9_]+", "the name of a project")),
        shared_version=facts.optional_text("shared-version", rules.python_version),
        build={key: facts.value(key, str, "") for key in ("python", "backend") if key in facts},
        requirements=tuple(facts.value("requires", str, "").splitlines()),
        required_elsewhere=tuple(facts.value("requires-elsewhere", str, "").splitlines()),
        plain_texts=_read_aliases(facts),
        tools=_read_tools(header.table("tools")),
        states_roles=any("scope" in item for item in components.values()),
    )
    if problems:
        raise XpusdkError(what, where=wheel, problems=problems)
    return recorded._replace(isa_level=int(isa or 1))


def _read_aliases(facts: Table) -> dict[str, str]:
    pairs = [line.partition("=")[::2] for line in facts.value("aliases", str, "").splitlines()]
    # One takes the other's place in a binary.
    if any(len(alias) != len(text) or not text.isascii() for alias, text in pairs):
        facts.complain("aliases", "must pair names of the same length")
    return dict(pairs)


def _read_tools(tools: Table) -> dict[str, str]:
    """A toolchain's packages have hashes, and are known from the pins."""
    own = (each for each in tools.array("components") if "hashes" not in each)
    return {each.text("name"): each.text("version") for each in own}


def _read_properties(item: Table) -> Table:
    values = {
        each.text("name").removeprefix("xpusdk:"): each.value("value", str, "", required=True)
        for each in item.array("properties")
    }
    return Table(values, item.path("properties"), item.problems)


def _read_sha256(item: Table) -> str:
    for each in item.array("hashes"):
        return each.text("content", rules.sha256)
    item.complain("hashes", "is missing")
    return ""


def _read_origin(item: Table) -> Provenance:
    override = _read_properties(item).optional_text("override", rules.tree_hash)
    return Provenance(
        version=item.value("version", str, "", required=True),
        sha256=None if override else _read_sha256(item),
        override=override,
    )


def _read_files(component: str, item: Table) -> Iterator[tuple[str, AddedFile]]:
    for file in item.array("components"):
        original = _read_properties(file).optional_text("original", rules.sha256)
        yield (
            file.value("name", str, "", required=True),
            AddedFile(component, _read_sha256(file), original),
        )
