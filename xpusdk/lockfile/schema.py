"""Version 1 of the lockfile format: parsed TOML in, a validated `Lockfile` out."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from xpusdk.errors import XpusdkError
from xpusdk.lockfile import rules
from xpusdk.lockfile.components import read_build_requirements, read_components, read_solved
from xpusdk.lockfile.model import (
    DEFAULT_LIBRARY_DIRS,
    LOCK_VERSION,
    PYTHON,
    TOOLCHAIN,
    TOOLS,
    AssemblyOptions,
    CMakeOptions,
    Condition,
    Distro,
    Feature,
    Lockfile,
    Pairs,
    Pin,
    Step,
    Usage,
    VersionField,
    WheelLayout,
    WheelTest,
)
from xpusdk.lockfile.table import Rule, Table, one_of, printable

MAX_FEATURES = 64
_UNITS = {
    "": 1,
    "B": 1,
    "kB": 10**3,
    "MB": 10**6,
    "GB": 10**9,
    "KiB": 2**10,
    "MiB": 2**20,
    "GiB": 2**30,
}


def validate(data: dict[str, Any], source: str, where: str) -> Lockfile:
    """Return the lockfile, or fail with all its problems. `source` is its text."""
    problems: list[XpusdkError] = []
    top = Table(data, "", problems)
    _check_format_version(top, where)
    top.allow(
        *("lock-version", "default-distro", "library-dirs", "distros", "features"),
        *("components", "steps", "uses", "wheel", "cmake", "pins", "assembly", TOOLCHAIN, "solved"),
        *("test", TOOLS, PYTHON),
    )
    distros = _distros(top)
    features = _features(top, distros)
    known = one_of([*features, *distros])

    def term(value: str) -> str | None:
        return known(value.removeprefix("!"))

    solved = read_solved(top)
    components = read_components(top, distros, solved, term, source)
    copied = [name for name, each in components.items() if each.role.is_copied]
    lockfile = Lockfile(
        default_distro=top.text("default-distro", one_of(distros)),
        distros=distros,
        features=features,
        components=components,
        steps=tuple(_step(table, term, copied) for table in top.array("steps")),
        library_dirs=_paths(top, "library-dirs", rules.tree_path) or DEFAULT_LIBRARY_DIRS,
        uses=tuple(_use(table, term) for table in top.array("uses")),
        wheel=_wheel(top.table("wheel"), term, copied) if "wheel" in top else None,
        cmake=_cmake(top.table("cmake"), distros, features, copied) if "cmake" in top else None,
        pins={url: _pin(table) for url, table in top.table("pins").tables(printable)},
        solved=solved,
        assembly=_assembly(top.table("assembly")),
        test=_test(top.table("test")),
        build=read_build_requirements(top),
    )
    if not problems:
        _check_toolchain(top, lockfile)
        _check_prefix(top, lockfile)
        _check_features_have_archives(top.table("features"), lockfile)
    if problems:
        distinct = {str(problem): problem for problem in problems}
        raise XpusdkError("the lockfile is not valid", where=where, problems=[*distinct.values()])
    return lockfile


def _check_format_version(top: Table, where: str) -> None:
    version = top.value("lock-version", int, LOCK_VERSION, required=True)
    if version > LOCK_VERSION:
        raise XpusdkError(
            "the lockfile was written by a newer xpusdk",
            where=where,
            expected=f"lock-version {LOCK_VERSION}",
            found=f"lock-version {version}",
            hint="upgrade xpusdk",
        )
    if version < 1:
        top.complain("lock-version", "is not valid", expected=str(LOCK_VERSION), found=str(version))


def _distros(top: Table) -> dict[str, Distro]:
    distros = {}
    for name, table in top.table("distros", required=True).tables(rules.name):
        table.allow("arch", "glibc", "cuda")
        distros[name] = Distro(
            arch=table.text("arch", rules.architecture),
            glibc=_numbers(table, "glibc", rules.glibc) or None,
            cuda=_numbers(table, "cuda", rules.cuda),
        )
    return distros


def _numbers(table: Table, key: str, rule: Rule) -> tuple[int, ...]:
    text = table.optional_text(key, rule)
    return tuple(map(int, text.split("."))) if text and not rule(text) else ()


def _assembly(table: Table) -> AssemblyOptions:
    table.allow(
        "link",
        "plat",
        "split",
        "allow-isa",
        "timestamp",
        "python",
        "config-settings",
        "requires-elsewhere",
    )
    return AssemblyOptions(
        link=table.texts("link"),
        plat=table.optional_text("plat"),
        split=table.optional_text("split"),
        allow_isa=table.optional_text("allow-isa"),
        python=table.optional_text("python"),
        config_settings=table.texts("config-settings"),
        requires_elsewhere=table.texts("requires-elsewhere", rules.requirement),
        timestamp=table.value("timestamp", int, 0),
    )


def _features(top: Table, distros: Collection[str]) -> dict[str, Feature]:
    features = {}
    section = top.table("features")
    for name, table in section.tables(rules.name):
        table.allow("default", "distros")
        if name in distros:
            section.complain(name, "has the name of a distro, so `when` could not tell them apart")
        offered = table.texts("distros", one_of(distros)) if "distros" in table else tuple(distros)
        features[name] = Feature(default=table.value("default", bool, False), distros=offered)
    if len(features) > MAX_FEATURES:
        top.complain("features", f"has more than the limit of {MAX_FEATURES} entries")
    return features


def _check_toolchain(top: Table, lockfile: Lockfile) -> None:
    if lockfile.wheel and lockfile.wheel.strip and TOOLCHAIN not in top:
        hint = "run `xpusdk add toolchain gcc:14` before you set it"
        top.table("wheel").complain("strip", "needs a pinned toolchain", hint=hint)


def _check_prefix(top: Table, lockfile: Lockfile) -> None:
    has_files = any(usage.prefix_files for _, usage in lockfile.uses)
    if has_files and lockfile.wheel and not lockfile.wheel.prefix:
        hint = 'write prefix = "PACKAGE/_sdk"'
        top.table("wheel").complain("prefix", "is missing, and `prefix-files` needs it", hint=hint)


def _check_features_have_archives(section: Table, lockfile: Lockfile) -> None:
    """A feature must not be on where the archive that it selects doesn't exist."""
    for name, component in lockfile.components.items():
        for variant in component.variants:
            condition = variant.when or component.when
            if len(condition) != 1 or condition[0] not in lockfile.features:
                continue
            offered = lockfile.features[condition[0]].distros
            if lacking := [distro for distro in offered if distro not in variant.locations]:
                section.complain(
                    condition[0],
                    f"is offered on {', '.join(lacking)}, where {name} has no archive for it",
                    hint=f"give {name} a name there, or leave it out of the feature's `distros`",
                )


def _paths(table: Table, key: str, rule: Rule) -> tuple[str, ...]:
    return tuple(map(rules.normal_path, table.texts(key, rule)))


def _copies(table: Table, destination: Rule) -> Pairs:
    def folders(glob: str) -> tuple[str, ...]:
        if isinstance(table.data[glob], list) and table.data[glob]:
            return table.texts(glob, destination)
        return (table.text(glob, destination),)

    return tuple(
        (rules.normal_path(glob), rules.normal_path(folder))
        for glob in table.keys(rules.inner_path)
        for folder in folders(glob)
    )


def _pairs(table: Table, key: Rule, value: Rule) -> Pairs:
    return tuple((rules.normal_path(name), table.text(name, value)) for name in table.keys(key))


def _step(table: Table, term: Rule, components: Collection[str]) -> Step:
    actions = ("remove", "copy", "symlink", "search-path")
    table.allow("when", "component", "follow-symlinks", "optional", *actions)
    if not any(action in table for action in actions):
        table.complain("copy", f"is missing: a step needs one of {', '.join(actions)}")
    read_component = table.text if "copy" in table else table.optional_text
    return Step(
        when=table.texts("when", term),
        component=read_component("component", one_of(components)),
        remove=_paths(table, "remove", rules.inner_path),
        copy=_copies(table.table("copy"), rules.tree_path),
        follow_symlinks=table.value("follow-symlinks", bool, False),
        optional=table.value("optional", bool, False),
        symlink=_pairs(table.table("symlink"), rules.tree_path, printable),
        search_path=_pairs(table.table("search-path"), rules.tree_path, rules.search_path),
    )


def _use(table: Table, term: Rule) -> tuple[Condition, Usage]:
    table.allow(
        *("when", "defines", "include-dirs", "link", "vendor", "dlopen"),
        *("host-libraries", "host-symbols", "wheel-files", "wheel-files-except"),
        *("served-by", "private", "env", "plugins", "prefix-files", "unused-paths"),
        "executable-stack",
    )
    dlopen = table.table("dlopen")
    return table.texts("when", term), Usage(
        defines=table.texts("defines", rules.define),
        include_dirs=_paths(table, "include-dirs", rules.tree_path),
        link=table.texts("link", rules.file_name),
        vendor=table.texts("vendor", rules.file_name),
        plugins=table.texts("plugins", rules.file_name),
        prefix_files=_paths(table, "prefix-files", rules.inner_path),
        unused_paths=_paths(table, "unused-paths", rules.inner_path),
        dlopen=tuple((name, dlopen.texts(name)) for name in dlopen.keys(rules.file_name)),
        host_libraries=table.texts("host-libraries", rules.file_name),
        host_symbols=table.texts("host-symbols"),
        executable_stack=table.texts("executable-stack", rules.file_name),
        wheel_files=_copies(table.table("wheel-files"), rules.inner_path),
        wheel_files_except=_paths(table, "wheel-files-except", rules.inner_path),
        served_by=_pairs(table.table("served-by"), rules.file_name, rules.file_name),
        private=table.texts("private", rules.file_name),
        env=_pairs(table.table("env"), rules.variable, printable),
    )


def _wheel(table: Table, term: Rule, components: Collection[str]) -> WheelLayout:
    table.allow(
        "library-dir",
        "version-module",
        "version-fields",
        # Lockfiles of 0.3.0 and earlier may have these two. Assembly does both by itself.
        "repair-search-paths",
        "keep-search-paths",
        "max-size",
        "library-module",
        "strip",
        "prefix",
    )
    fields = {}
    for name, field in table.table("version-fields").tables(rules.field_name):
        field.allow("component", "when")
        component = field.text("component", one_of(components))
        fields[name] = VersionField(component=component, when=field.texts("when", term))
    read_module = table.text if fields else table.optional_text
    prefix = table.optional_text("prefix", rules.inner_path)
    read_folder = table.optional_text if prefix else table.text
    return WheelLayout(
        library_dir=rules.normal_path(
            read_folder("library-dir", rules.inner_path) or f"{prefix}/lib"
        ),
        prefix=prefix and rules.normal_path(prefix),
        version_module=read_module("version-module", rules.module_name),
        version_fields=fields,
        max_size=_size(table, "max-size") if "max-size" in table else None,
        strip=table.value("strip", bool, False),
        library_module=table.optional_text("library-module", rules.module_name),
    )


def _size(table: Table, key: str) -> int:
    value = table.data[key]
    text = str(value) if isinstance(value, str | int) else ""
    found = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) ?([A-Za-z]*)", text)
    units = {name.lower(): factor for name, factor in _UNITS.items()}
    if found and found[2].lower() in units:
        return round(float(found[1]) * units[found[2].lower()])
    table.complain(key, "is not valid", expected='bytes, or text such as "100 MB" or "2 GiB"')
    return 0


def _cmake(
    table: Table, distros: Collection[str], features: Collection[str], components: Collection[str]
) -> CMakeOptions:
    def names(key: str, choices: Collection[str]) -> dict[str, str]:
        return dict(_pairs(table.table(key), rules.cmake_variable, one_of(choices)))

    table.allow("distros", "features", "fixed", "versions", "urls")
    fixed = table.table("fixed")
    return CMakeOptions(
        distros=names("distros", distros),
        features=names("features", [*features, *(f"!{name}" for name in features)]),
        fixed={name: fixed.value(name, bool, False) for name in fixed.keys(rules.cmake_variable)},
        versions=names("versions", components),
        urls=names("urls", components),
    )


def _test(table: Table) -> WheelTest:
    table.allow("command", "requires", "imports")
    return WheelTest(
        command=table.optional_text("command"),
        requires=table.texts("requires", rules.requirement),
        imports=table.texts("imports", rules.module_name) if "imports" in table else None,
    )


def _pin(table: Table) -> Pin:
    table.allow("sha256", "size", "tree", "recipe")
    lines = table.value("recipe", list, [])
    if not all(isinstance(line, str) for line in lines):
        table.complain("recipe", "has the wrong type", expected="a list of lines in quotes")
    recipe = "".join(f"{line}\n" for line in lines)
    size = table.value("size", int, 0, required=True)
    if size < 0:
        table.complain("size", "is negative")
    sha256, tree = table.text("sha256", rules.sha256), table.text("tree", rules.tree_hash)
    return Pin(sha256=sha256.lower(), size=size, tree=tree.lower(), recipe=recipe)
