"""The [components] tables: each distro's version and URL."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from urllib.parse import quote

from xpusdk.lockfile import rules
from xpusdk.lockfile.model import FORMATS, Component, Location, Variant
from xpusdk.lockfile.table import Rule, Table, one_of, printable

# All that may stand in a URL's path, so that `dev/20250417` keeps its slash.
_PATH_CHARACTERS = "/+~:@!$&'()*,;="
_INHERITED = ("version", "url", "name", "root", "expect")


def read_components(
    top: Table, distros: Collection[str], term: Rule, source: str
) -> dict[str, Component]:
    tables = dict(top.table("components", required=True).tables(rules.name))
    versions = {
        name: _versions(table, distros, source)
        for name, table in tables.items()
        if "version-of" not in table
    }
    components = {}
    for name, table in tables.items():
        table.allow(*_INHERITED, "version-of", "when", "variants", "format", "license-files")
        if "version" in table and "version-of" in table:
            table.complain("version", "cannot stand beside `version-of`")
        owner = table.optional_text("version-of", one_of(versions)) or name
        shared = versions.get(owner, {})
        variants = []
        for variant in table.array("variants"):
            variant.allow("when", *_INHERITED)
            if not variant.data.get("when"):
                variant.complain("when", "is missing")
            own = _versions(variant, distros, source) if "version" in variant else shared
            variants.append(_variant(variant, table, variant.texts("when", term), own, distros))
        components[name] = Component(
            version_owner=owner,
            when=table.texts("when", term),
            variants=(*variants, _variant(table, table, (), shared, distros)),
            format=table.optional_text("format", one_of(FORMATS)),
            license_files=(
                table.texts("license-files", rules.inner_path) if "license-files" in table else None
            ),
        )
    return components


def in_url(value: str) -> str:
    return quote(value, _PATH_CHARACTERS)


def _by_distro(
    table: Table, key: str, distros: Collection[str], read: Callable[[Table, str], str]
) -> dict[str, str]:
    if isinstance(table.data.get(key), dict):
        inner = table.table(key)
        inner.allow(*distros)
        return {distro: read(inner, distro) for distro in inner.data}
    return dict.fromkeys(distros, read(table, key))


def _versions(table: Table, distros: Collection[str], source: str) -> dict[str, str]:
    def read(table: Table, key: str) -> str:
        value = table.data.get(key, "")
        if isinstance(value, str):
            return table.optional_text(key) or ""
        # A bare number is text only if TOML kept its spelling: 1.10, 1_0 and 0x10 lose it.
        spelled = rf"""{re.escape(key)}["']?\s*=\s*{re.escape(str(value))}(?![\w.])"""
        if type(value) is not int or not re.search(spelled, source):
            hint = f'write it as text, such as {key} = "1.10"'
            table.complain(key, "needs quotes", found=f"TOML reads it as {value}", hint=hint)
        return str(value)

    return _by_distro(table, "version", distros, read)


def _variant(
    variant: Table,
    component: Table,
    when: tuple[str, ...],
    versions: Mapping[str, str],
    distros: Collection[str],
) -> Variant:
    """A variant inherits the keys that it leaves out."""

    def owner(key: str) -> Table:
        return variant if key in variant else component

    def by_distro(key: str, rule: Rule) -> dict[str, str]:
        return _by_distro(owner(key), key, distros, lambda table, name: table.text(name, rule))

    names = by_distro("name", printable) if "name" in owner("name") else None
    roots = by_distro("root", rules.relative_path) if "root" in owner("root") else {}
    locations = {}
    for distro, template in by_distro("url", printable).items():
        if not template or distro not in versions or (names is not None and distro not in names):
            continue
        named = {} if names is None else {"name": names[distro]}
        url_template, root_template = _fill(template, named), _fill(roots.get(distro, ""), named)
        if not versions[distro] and "{version}" in url_template + root_template:
            component.complain("version", "is missing")
            break
        values = {"version": versions[distro]}
        values |= {key: _fill(value, values) for key, value in named.items()}
        url = _fill(template, {key: in_url(value) for key, value in values.items()})
        if wanted := rules.url(url):
            shown = re.sub(r"//[^/]*@", "//***@", url)
            owner("url").complain("url", "is not valid", expected=wanted, found=shown)
            break
        root = rules.normal_path(_fill(roots[distro], values)) if distro in roots else None
        locations[distro] = Location(
            url=url, root=root, url_template=url_template, root_template=root_template
        )
    return Variant(
        when=when,
        versions=versions,
        locations=locations,
        expect=tuple(map(rules.normal_path, owner("expect").texts("expect", rules.inner_path))),
        own_keys=frozenset(key for key in _INHERITED if key in variant),
    )


def _fill(template: str, values: Mapping[str, str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), template)
