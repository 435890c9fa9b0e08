"""The [components] tables: each distro's version and URL."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from urllib.parse import quote

from xpusdk import formats
from xpusdk.lockfile import rules
from xpusdk.lockfile.model import MAX_NESTING, Component, Location, Releases, Variant
from xpusdk.lockfile.requests import Answers, read_request
from xpusdk.lockfile.table import Rule, Table, one_of, printable

# All that may stand in a URL's path, so that `dev/20250417` keeps its slash.
_PATH_CHARACTERS = "/+~:@!$&'()*,;="
_INHERITED = ("version", "url", "name", "root", "expect")
_COMMON = ("when", "license-files")
# The further keys of each kind of component.
_KEYS = {
    "url": (*_INHERITED, "version-of", "variants", "format", "inner", "releases", "requires-dist"),
    "conda": ("conda", "version", "channel"),
    "pypi": ("pypi", "version", "index-url", "root", "requires-dist"),
}


def read_components(top: Table, answers: Answers, term: Rule, source: str) -> dict[str, Component]:
    """Return the components, with each distro's archives. `source` is the lockfile's text."""
    distros = answers.arches
    tables = dict(top.table("components", required="toolchain" not in top).tables(rules.name))
    versions = {
        name: _versions(table, distros, source)
        for name, table in tables.items()
        if "version-of" not in table
    }
    components = {}
    for name, table in tables.items():
        request, asked = read_request(table), ""
        table.allow(*_COMMON, *_KEYS[request.kind if request else "url"])
        if "version" in table and "version-of" in table:
            table.complain("version", "cannot stand beside `version-of`")
        owner = table.optional_text("version-of", one_of(versions)) or name
        if request:
            asked, root = (
                table.optional_text("version") or "",
                table.optional_text("root", rules.relative_path),
            )
            variants = [answers.variant(name, request, asked, root)]
        else:
            variants = list(_variants(table, versions.get(owner, {}), distros, term, source))
        components[name] = Component(
            version_owner=owner,
            when=table.texts("when", term),
            variants=tuple(variants),
            format=table.optional_text("format", one_of(formats.NAMED)),
            license_files=table.texts("license-files", rules.inner_path)
            if "license-files" in table
            else None,
            requires_dist=table.optional_text("requires-dist", rules.requirement),
            request=request,
            asked_version=asked,
            releases=_releases(table.table("releases")) if "releases" in table else None,
            inner=_inner(table),
        )
    return components


def _variants(
    component: Table, shared: Mapping[str, str], distros: Collection[str], term: Rule, source: str
) -> Iterator[Variant]:
    for variant in component.array("variants"):
        variant.allow("when", *_INHERITED)
        if not variant.data.get("when"):
            variant.complain("when", "is missing")
        own = _versions(variant, distros, source) if "version" in variant else shared
        yield _variant(variant, component, variant.texts("when", term), own, distros)
    yield _variant(component, component, (), shared, distros)


def _inner(table: Table) -> tuple[str, ...]:
    if isinstance(table.data.get("inner"), str):
        return (table.text("inner", rules.inner_path),)
    if len(globs := table.texts("inner", rules.inner_path)) > MAX_NESTING:
        table.complain("inner", f"has more than the limit of {MAX_NESTING} levels")
    return globs


def _releases(table: Table) -> Releases:
    if "dates" in table:
        table.allow("dates")
        return Releases(dates=table.text("dates", rules.date_format))
    table.allow("dates", "page", "pattern")
    page = table.text("page", lambda value: rules.url(f"{value.partition('?')[0].rstrip('/')}/x"))
    return Releases(page=page, pattern=table.text("pattern", rules.version_pattern))


def in_url(value: str) -> str:
    """Return the text as it stands in a URL's path."""
    return quote(value, _PATH_CHARACTERS)


def url_for(template: str, version: str, name: str | None = None) -> str:
    """Return the URL of one version. Some servers need even `+` and `:` to be escaped."""
    values = {"version": in_url(version), "version_escaped": quote(version, "")}
    named = {} if name is None else {"name": in_url(_fill(name, {"version": version}))}
    return _fill(template, values | named)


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
        name = None if names is None else names.get(distro)
        if not template or distro not in versions or (names is not None and name is None):
            continue
        location = _location(template, roots.get(distro), name, versions[distro])
        if not _is_valid(location, versions[distro], component, owner("url")):
            break
        locations[distro] = location
    return Variant(
        when=when,
        versions=versions,
        locations=locations,
        expect=tuple(map(rules.normal_path, owner("expect").texts("expect", rules.inner_path))),
        own_keys=frozenset(key for key in _INHERITED if key in variant),
    )


def _location(url: str, root: str | None, name: str | None, version: str) -> Location:
    named = {} if name is None else {"name": name}
    values = {"version": version}
    values |= {key: _fill(value, values) for key, value in named.items()}
    return Location(
        url=url_for(url, version, name),
        root=None if root is None else rules.normal_path(_fill(root, values)),
        url_template=_fill(
            url, {key: quote(text, _PATH_CHARACTERS + "{}") for key, text in named.items()}
        ),
        root_template=_fill(root or "", named),
    )


def _is_valid(location: Location, version: str, component: Table, url_owner: Table) -> bool:
    if not version and "{version" in location.url_template + location.root_template:
        component.complain("version", "is missing")
        return False
    if wanted := rules.url(location.url):
        shown = re.sub(r"//[^/]*@", "//***@", location.url)
        url_owner.complain("url", "is not valid", expected=wanted, found=shown)
    return not wanted


def _fill(template: str, values: Mapping[str, str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), template)
