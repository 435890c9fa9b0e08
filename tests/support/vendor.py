"""A made-up vendor's SDK and a package that uses it, as folders that a test fills."""

import os
import tarfile
import tempfile
from pathlib import Path

import xpusdk
from support.archives import RECIPE
from support.commands import run
from support.wheels import assemble, make_wheel, unpacked

V = "int v(void) { return 1; }"
CALLS_V = "int v(void); int entry(void) { return v(); }"


def announcing(name):
    """C that writes a line to stderr when it is loaded, and needs no libc."""
    return (
        "__attribute__((constructor)) static void up(void) { long call = 1;"
        f'__asm__ volatile("syscall" : "+a"(call) : "D"(2), "S"("{name}\\n"), "d"({len(name) + 1})'
        ' : "rcx", "r11", "memory"); }\n'
    )


def compiled(path, source, *flags, soname=None, version=None, program=False):
    """A library with no libc, so that any glibc loads it. `version` is for all that it exports."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w") as script:
        script.write(f"{version} {{ global: *; }};")
        script.flush()
        options = ["-Wl,--allow-shlib-undefined"] if program else ["-shared", "-fPIC", "-nostdlib"]
        options += [f"-Wl,--version-script,{script.name}"] if version else []
        options += [f"-Wl,-soname,{soname}"] if soname else []
        path.unlink(missing_ok=True)
        run(
            "cc",
            "-w",
            *options,
            "-xc",
            "-",
            "-xnone",
            "-o",
            path,
            "-Wl,--no-as-needed",
            *flags,
            input=source,
        )
    return path


def search_path(kind, entries):
    return f"-Wl,--{'disable' if kind == 'RPATH' else 'enable'}-new-dtags,-rpath,{entries}"


class Vendor:
    def __init__(self, top):
        self.top = top
        self.lib, self.package = top / "sdk/lib", top / "in/paddle"
        for folder in (self.lib, self.package):
            folder.mkdir(parents=True)

    def library(self, name="libv.so.1", source=V, *flags, **options):
        """With its link name, as a symlink."""
        real = compiled(self.lib / name, source, *flags, **{"soname": Path(name).name, **options})
        link = real.with_name(real.name.partition(".so")[0] + ".so")
        if link != real:
            link.unlink(missing_ok=True)
            link.symlink_to(real.name)
        return real

    def extension(self, source=CALLS_V, *flags, name="ext.so"):
        return compiled(self.package / name, source, *(flags or [self.lib / "libv.so"]))

    def publish(self, version="1"):
        archive = self.top / f"mirror/sdk.example.com/{version}/sdk.tar.gz"
        archive.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(archive, "w") as file:
            file.add(self.top / "sdk", "sdk")

    def recipe(self, uses='link = ["libv.so"]', wheel="", step="", version="1"):
        self.publish(version)
        text = RECIPE.format(url="https://sdk.example.com/{version}/sdk.tar.gz")
        text = text.replace('"include/*" = "include"', '"lib/*" = "lib"').replace(
            '"1"', f'"{version}"'
        )
        wheel = f'[wheel]\nlibrary-dir = "{self.package.name}/libs"\n{wheel}\n'
        (self.top / "sdk.lock.toml").write_text(f"{text}{step}\n[[uses]]\n{uses}\n\n{wheel}")

    def lock(self, *arguments, **options):
        self.recipe(*arguments, **options)
        if error := xpusdk.lock().error:
            raise error

    def wheel(self, tag="py3-none-linux_x86_64"):
        root = self.package.parent
        files = {
            str(path.relative_to(root)): path.read_bytes()
            for path in root.rglob("*")
            if path.is_file()
        }
        return make_wheel(files, tag, self.top / "dist", self.package.name)

    def installed(self, *flags, wheel=None):
        """The package's folder, from an output that has passed `check`."""
        folder = Path(tempfile.mkdtemp(dir=self.top))
        self.output = assemble(wheel or self.wheel(), *flags, out=folder / "wheelhouse")
        return unpacked(self.output, folder / "site") / self.package.name

    def on_library_path(self):
        return {"env": {"LD_LIBRARY_PATH": os.fspath(self.lib)}}
