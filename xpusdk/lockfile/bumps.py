"""Which keys of a lockfile a new version or URL changes. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from xpusdk.errors import XpusdkError
from xpusdk.lockfile.components import in_url
from xpusdk.lockfile.edit import Change
from xpusdk.lockfile.model import Lockfile, Variant
from xpusdk.lockfile.plan import version_of
from xpusdk.lockfile.selection import Selection, require_known


def changes_for(
    lockfile: Lockfile,
    versions: Mapping[str, str],
    urls: Mapping[str, str],
    selection: Selection,
    *,
    only_its_distro: bool,
) -> Iterator[Change]:
    """The selection says which variant is meant. Distros that share its version move with it."""
    require_known("component", [*versions, *urls], lockfile.components)
    for name, version in versions.items():
        index, variant = _holder(lockfile, name, "version", selection)
        owner = lockfile.components[name].version_owner
        if owner != name and index is None:
            if versions.get(owner) != version:
                hint = f"bump {owner}={version} to move both"
                raise XpusdkError(f"{name} has the version of {owner}", hint=hint)
            continue
        moved = _moved(name, variant.versions, selection.distro, only_its_distro)
        values = {**variant.versions, **dict.fromkeys(moved, version)}
        if values != variant.versions:
            is_uniform = moved == lockfile.distros.keys()
            yield Change(
                name, variant=index, key="version", value=version if is_uniform else values
            )
    for name, url in urls.items():
        index, variant = _holder(lockfile, name, "url", selection)
        old = {distro: each.url_template for distro, each in variant.locations.items()}
        version = versions.get(name) or version_of(lockfile, name, selection) or ""
        template = url if "{version}" in url else with_placeholder(url, in_url(version))
        if only_its_distro and len(lockfile.distros) > 1:
            yield Change(name, variant=index, key="url", value={**old, selection.distro: template})
        elif len(set(old.values())) > 1 and "{name}" not in url:
            hint = "put {name} into the URL, or choose one with --distro"
            raise XpusdkError(f"{name} has another archive for each distro", hint=hint)
        else:
            is_uniform = "{name}" in url or old.keys() == lockfile.distros.keys()
            yield Change(
                name,
                variant=index,
                key="url",
                value=template if is_uniform else dict.fromkeys(old, template),
            )


def with_placeholder(text: str, version: str) -> str:
    """With `{version}` wherever the version stands as a whole, outside a URL's host."""
    host = re.match(r"(\w+://[^/]*)?", text)
    assert host is not None
    whole = rf"(?<![\dA-UW-Za-uw-z])(?<!\d\.){re.escape(version)}(?![\dA-Za-z]|\.\d)"
    return host[0] + re.sub(whole, "{version}", text[host.end() :]) if version else text


def _holder(
    lockfile: Lockfile, name: str, key: str, selection: Selection
) -> tuple[int | None, Variant]:
    """The variant that the selection uses if that sets the key itself, else the component."""
    variants = lockfile.components[name].variants
    variant = lockfile.components[name].variant_for(selection.active)
    is_own = variant.when and key in variant.own_keys
    return (variants.index(variant), variant) if is_own else (None, variants[-1])


def _moved(name: str, versions: Mapping[str, str], distro: str, alone: bool) -> set[str]:
    if alone and distro not in versions:
        raise XpusdkError(f"{name} has no version for {distro}")
    current = versions.get(distro, next(iter(versions.values()), ""))
    return {distro} if alone else {each for each, version in versions.items() if version == current}
