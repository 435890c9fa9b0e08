"""The [components] tables: versions, and each distro's URL."""

from __future__ import annotations

import re
from collections.abc import Collection
from urllib.parse import quote

from xpusdk.lockfile import rules
from xpusdk.lockfile.model import Component, Variant
from xpusdk.lockfile.table import Rule, Table, one_of, printable

# All that may stand in a URL's path, so that `dev/20250417` keeps its slash.
_PATH_CHARACTERS = "/+~:@!$&'()*,;="


def read_components(
    top: Table, distros: Collection[str], term: Rule, source: str
) -> dict[str, Component]:
    tables = dict(top.table("components", required=True).tables(rules.name))
    versions = {
        name: _version(table, source) for name, table in tables.items() if "version-of" not in table
    }
    components = {}
    for name, table in tables.items():
        table.allow(
            *("version", "version-of", "url", "name", "root"),
            *("when", "variants", "expect", "license-files"),
        )
        if "version" in table and "version-of" in table:
            table.complain("version", "cannot stand beside `version-of`")
        owner = table.optional_text("version-of", one_of(versions)) or name
        version = versions.get(owner, "")
        variants = []
        for variant in table.array("variants"):
            variant.allow("when", "url", "name", "root")
            if not variant.data.get("when"):
                variant.complain("when", "is missing")
            when = variant.texts("when", term)
            variants.append(Variant(when, *_archives(variant, table, distros, version)))
        variants.append(Variant((), *_archives(table, table, distros, version)))
        components[name] = Component(
            version=version,
            version_owner=owner,
            when=table.texts("when", term),
            variants=tuple(variants),
            expect=tuple(map(rules.normal_path, table.texts("expect", rules.inner_path))),
            license_files=(
                table.texts("license-files", rules.inner_path) if "license-files" in table else None
            ),
        )
    return components


def _version(table: Table, source: str) -> str:
    value = table.data.get("version", "")
    if isinstance(value, str):
        return table.text("version")
    # A bare number is text only if TOML kept its spelling: 1.10, 1_0 and 0x10 lose it.
    if type(value) is int and re.search(rf"""version["']?\s*=\s*{value}(?![\w.])""", source):
        return str(value)
    table.complain(
        "version",
        "needs quotes",
        found=f"TOML reads it as {value}",
        hint='write it as text, such as version = "1.10"',
    )
    return str(value)


def _archives(
    variant: Table, component: Table, distros: Collection[str], version: str
) -> tuple[dict[str, str], dict[str, str], dict[str, tuple[str, str]]]:
    """Each distro's URL and root. A variant inherits the keys that it leaves out."""

    def owner(key: str) -> Table:
        return variant if key in variant else component

    def by_distro(key: str, rule: Rule) -> dict[str, str]:
        if isinstance(owner(key).data.get(key), dict):
            table = owner(key).table(key)
            table.allow(*distros)
            return {distro: table.text(distro, rule) for distro in table.data}
        return dict.fromkeys(distros, owner(key).text(key, rule))

    names = by_distro("name", printable) if "name" in owner("name") else None
    templates = by_distro("url", printable)
    folders = by_distro("root", rules.relative_path) if "root" in owner("root") else {}
    urls, roots, unversioned = {}, {}, {}
    for distro, template in templates.items():
        if not template or (names is not None and distro not in names):
            continue
        named = {} if names is None else {"name": names[distro]}
        unversioned[distro] = _fill(template, named), _fill(folders.get(distro, ""), named)
        values = {"version": version}
        if names is not None:
            values["name"] = _fill(names[distro], values)
        quoted = {key: quote(value, _PATH_CHARACTERS) for key, value in values.items()}
        urls[distro] = _fill(template, quoted)
        if version and (wanted := rules.url(urls[distro])):
            shown = re.sub(r"//[^/]*@", "//***@", urls[distro])
            owner("url").complain("url", "is not valid", expected=wanted, found=shown)
            break
        if distro in folders:
            roots[distro] = rules.normal_path(_fill(folders[distro], values))
    return urls, roots, unversioned


def _fill(template: str, values: dict[str, str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), template)
