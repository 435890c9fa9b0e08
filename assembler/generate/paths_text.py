"""The parts of the generated module's text. A wheel gets only those that it needs."""

START = '''\
"""Tell this package's libraries where their files are. xpusdk wrote this file."""

import ctypes
import os
import sys


def _site_of(file):
    for folder in [os.path.join(os.path.dirname(globals().get("__file__", "")), {up!a})] + sys.path:
        if os.path.isfile(os.path.join(folder, file)):
            return os.path.abspath(folder)
    raise ImportError("%s is not installed" % file)
'''

PLACEHOLDERS = """

# conda would rewrite the long placeholder of its prefix in the files. This does so in memory.
import mmap

_PREFIX = {prefix!a}
# By library: its placeholder, and for each place the address, its protection, and the rest.
_PLACES = {{
{places}}}
# The text files that have a placeholder too, by their place below the prefix.
_TEXTS = {texts}
# Where conda's ca-certificates has them, and what Python's ssl calls the host's.
_CERTIFICATES = {{"/ssl/cacert.pem": "cafile", "/ssl/cert.pem": "cafile", "/ssl/certs": "capath"}}

_libc = ctypes.CDLL(None, use_errno=True)
_libc.dlopen.restype, _libc.dlerror.restype = ctypes.c_void_p, ctypes.c_char_p
_libc.mprotect.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int]


def _path_for(rest, site):
    if rest in _CERTIFICATES:
        try:
            import ssl
        except ImportError:
            pass
        else:
            hosts = getattr(ssl.get_default_verify_paths(), _CERTIFICATES[rest])
            if hosts:
                return os.path.abspath(hosts)
    is_text = any(text.startswith(rest.partition("%")[0]) for text in _TEXTS)
    prefix = _copies if is_text else os.path.join(site, _PREFIX)
    # With a % in it, the path is a format for printf.
    ours = (prefix.replace("%", "%%") if "%" in rest else prefix) + rest
    # Caches and sockets belong to the host, and not into an installed package.
    return rest if rest.startswith("/var/") and not os.path.exists(ours) else ours


def _write(address, data, protection):
    start = address - address % mmap.PAGESIZE
    size = address + len(data) - start
    if _libc.mprotect(start, size, mmap.PROT_READ | mmap.PROT_WRITE):
        raise ImportError("a path cannot be rewritten: " + os.strerror(ctypes.get_errno()))
    ctypes.memmove(address, data, len(data))
    _libc.mprotect(start, size, protection)


def _rewrite(file, placeholder, places):
    site = _site_of(file)
    handle = _libc.dlopen(os.fsencode(os.path.join(site, file)), os.RTLD_LAZY)
    if not handle:
        error = os.fsdecode(_libc.dlerror())
        # A plugin may need a driver that this machine lacks. Then nothing else can load it either.
        if "cannot open shared object file" in error:
            return
        raise ImportError(error)
    # glibc's handle is the library's link_map, which starts with the address that it is loaded at.
    base = ctypes.c_size_t.from_address(handle).value
    for address, protection, rest in places:
        old, new = os.fsencode(placeholder + rest), os.fsencode(_path_for(rest, site))
        if len(new) > len(old):
            raise ImportError("%s cannot name a path as long as %s" % (file, os.fsdecode(new)))
        # A library may have kept the length, so slashes in front fill the room.
        if ctypes.string_at(base + address, len(old)) == old:
            _write(base + address, new.rjust(len(old), b"/"), protection)
"""

TEXTS = """

# The libraries read rewritten copies of the text files. Their folder has links to all the rest.
import atexit
import fcntl
import glob
import re
import shutil
import tempfile


def _copy(text, placeholder):
    site = _site_of(_PREFIX + text)
    real, copy = os.path.join(site, _PREFIX), _copies
    for part in text.split("/")[1:]:
        for name in set(os.listdir(real)) - set(os.listdir(copy)):
            os.symlink(os.path.join(real, name), os.path.join(copy, name))
        real, copy = os.path.join(real, part), os.path.join(copy, part)
        if os.path.islink(copy):
            os.unlink(copy)
        if os.path.isdir(real):
            os.makedirs(copy, exist_ok=True)
    if re.search(r"[^\\w./+@-]", site):
        # The file's format may give a meaning to a space, a quote or an ampersand.
        link = os.path.join(_copies, ".site")
        if not os.path.islink(link):
            os.symlink(site, link)
        site = link
    with open(real, "rb") as old, open(copy, "wb") as new:
        pattern = re.escape(placeholder) + r"([\\w./+@-]*)"
        data = re.sub(pattern, lambda found: _path_for(found[1], site), os.fsdecode(old.read()))
        new.write(os.fsencode(data))
    shutil.copymode(real, copy)


def _clean_up():
    # A forked child holds the lock too. Folders that killed processes have left go as well.
    _lock.close()
    for mark in glob.glob(glob.escape(os.path.dirname(_copies)) + "/xpusdk-copies-*/.in-use"):
        try:
            if os.lstat(os.path.dirname(mark)).st_uid == os.geteuid():
                with open(mark, "rb+") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(os.path.dirname(mark))
        except OSError:
            pass


try:
    _copies = tempfile.mkdtemp(prefix="xpusdk-copies-")
    _lock = open(os.path.join(_copies, ".new"), "wb")
    fcntl.flock(_lock, fcntl.LOCK_EX)
    os.rename(_lock.name, os.path.join(_copies, ".in-use"))
    atexit.register(_clean_up)
    for _file in _TEXTS:
        _copy(_file, _TEXTS[_file])
except OSError as error:
    raise ImportError("the libraries' settings need a temporary folder: %s" % error) from None
"""

REWRITE = """

for _file in _PLACES:
    _rewrite(_file, *_PLACES[_file])
"""

PLUGIN_LOADER = """

# libltdl would look for plugins in the host's folders first.
_file = os.path.join(_site_of({file!a}), {file!a})
ctypes.CDLL(_file).lt_dlinit()
ctypes.CDLL(_file).lt_dladdsearchdir(os.fsencode(os.path.dirname(_file)))
"""

LOOKUPS = """

# ctypes searches only the host. When this package asks for one of its own libraries, it gets that.
import ctypes.util

_ASKERS = {askers!a}
_LIBRARIES = {{
{libraries}}}


def _own(name):
    if not isinstance(name, str) or name not in _LIBRARIES:
        return None
    frame = sys._getframe(1)
    while frame:
        module = getattr(frame.f_globals.get("__spec__"), "name", "") + "."
        if "_ASKERS" not in frame.f_globals and not module.startswith(("ctypes.", "cffi.")):
            break
        frame = frame.f_back
    if not module.startswith(_ASKERS):
        return None
    return os.path.join(_site_of(_LIBRARIES[name]), _LIBRARIES[name])


def _find_library(name, _before=ctypes.util.find_library):
    return _own("lib%s.so" % name) or _own(name) or _before(name)


def _open(self, name, *args, _before=ctypes.CDLL.__init__, **options):
    _before(self, _own(name) or name, *args, **options)


ctypes.util.find_library, ctypes.CDLL.__init__ = _find_library, _open
"""

CFFI_LOOKUPS = """
try:
    from cffi import FFI
except ImportError:
    pass
else:

    def _dlopen(self, name, *args, _before=FFI.dlopen, **options):
        return _before(self, _own(name) or name, *args, **options)

    FFI.dlopen = _dlopen
"""
