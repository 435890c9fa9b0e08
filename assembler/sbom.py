"""What a wheel was given, as CycloneDX 1.6 in `.dist-info/sboms/` (PEP 770)."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from packaging.utils import canonicalize_name

from xpusdk.assembler.tools import tool_versions
from xpusdk.assembler.wheel import Wheel, WheelName
from xpusdk.errors import XpusdkError
from xpusdk.lockfile.plan import Selection
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.steps import root_of

PATH = "sboms/xpusdk.cdx.json"
FORMAT_VERSION = 1


class Origin(NamedTuple):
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
    component: str
    sha256: str
    # In the SDK, before any patch or strip. None for a forwarder.
    original: str | None


class Recorded(NamedTuple):
    selection: Selection
    origins: Mapping[str, Origin]
    # By install path.
    files: Mapping[str, AddedFile]


def origins(sdk: ResolvedSdk) -> dict[str, Origin]:
    return {
        name: Origin(archive.version, archive.pin.sha256, None)
        if archive.pin
        else Origin(
            archive.version,
            None,
            sdk.contents[name].content_hash(root_of(archive, sdk.contents[name])),
        )
        for name, archive in sdk.plan.archives.items()
    }


def write(name: WheelName, sdk: ResolvedSdk, files: Mapping[str, AddedFile]) -> bytes:
    """With no time and no serial number, which would differ from run to run."""
    project = canonicalize_name(name.project)
    purl = f"pkg:pypi/{project}@{quote(name.version)}"
    components = [
        _component(component, origin, sdk.plan.archives[component].url, files)
        for component, origin in sorted(origins(sdk).items())
    ]
    tools = [
        {"type": "application", "name": tool, "version": version}
        for tool, version in tool_versions().items()
    ]
    selection = sdk.plan.selection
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
            ),
        },
        "components": components,
        "dependencies": [{"ref": purl, "dependsOn": [each["bom-ref"] for each in components]}],
    }
    return json.dumps(document, indent=1).encode() + b"\n"


def of_wheel(wheel: Wheel) -> Recorded | None:
    data = wheel.read(f"{wheel.dist_info}/{PATH}")
    return None if data is None else _parse(data, wheel.path)


def of_file(path: Path) -> Recorded | None:
    """Reads nothing else of the wheel. None also if it is no wheel at all."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = (name for name in archive.namelist() if name.partition("/")[2] == PATH)
            data = archive.read(name) if (name := next(names, None)) else None
    except OSError:
        raise
    except Exception:  # zipfile lets each decompressor's own exceptions through.
        return None
    return None if data is None else _parse(data, path)


def _component(
    name: str, origin: Origin, url: str, files: Mapping[str, AddedFile]
) -> dict[str, object]:
    source: dict[str, object] = (
        {
            "hashes": _hashes(origin.sha256),
            "externalReferences": [{"type": "distribution", "url": quote(url, "/:%?=&@+,;$")}],
        }
        if origin.sha256
        else {"properties": _properties(override=origin.override)}
    )
    return {
        "type": "library",
        "bom-ref": f"xpusdk:{name}",
        "name": name,
        "version": origin.version,
        **source,
        "components": [
            {
                "type": "file",
                "name": path,
                "hashes": _hashes(file.sha256),
                "properties": _properties(original=file.original)
                or _properties(generated="forwarder"),
            }
            for path, file in sorted(files.items())
            if file.component == name
        ],
    }


def _hashes(sha256: str) -> list[dict[str, str]]:
    return [{"alg": "SHA-256", "content": sha256}]


def _properties(**values: str | None) -> list[dict[str, str]]:
    return [
        {"name": f"xpusdk:{key}", "value": value}
        for key, value in values.items()
        if value is not None
    ]


def _values(properties: Iterable[Mapping[str, str]]) -> dict[str, str]:
    return {each["name"].removeprefix("xpusdk:"): each["value"] for each in properties}


def _parse(data: bytes, wheel: Path) -> Recorded:
    def sha256(item: Any) -> str:
        return str(item["hashes"][0]["content"])

    try:
        document = json.loads(data)
        facts = _values(document["metadata"]["properties"])
        if int(facts["format"]) > FORMAT_VERSION:
            raise XpusdkError(
                "the wheel's SBOM was written by a newer xpusdk", where=wheel, hint="upgrade xpusdk"
            )
        components, files = {}, {}
        for item in document["components"]:
            override = _values(item.get("properties", ())).get("override")
            components[item["name"]] = Origin(
                item["version"], None if override else sha256(item), override
            )
            for file in item["components"]:
                original = _values(file["properties"]).get("original")
                files[str(file["name"])] = AddedFile(item["name"], sha256(file), original)
        features = frozenset(filter(None, facts["features"].split(",")))
        return Recorded(Selection(str(facts["distro"]), features), components, files)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise XpusdkError(
            f"the wheel's {PATH} is malformed", where=wheel, found=repr(error)
        ) from None
