"""Print what this Python installs, and where. `packaging` itself runs only on recent Pythons."""

import json
import os
import platform
import sys
import sysconfig

if __name__ == "__main__":
    facts = {
        "site": sysconfig.get_path("platlib"),
        "base": sys.base_prefix,
        "seeds": sysconfig.get_config_var("WHEEL_PKG_DIR")
        or os.path.join(sysconfig.get_path("stdlib"), "ensurepip", "_bundled"),
        "version": sys.version_info[:2],
        "soabi": sysconfig.get_config_var("SOABI"),
        # The other markers are those of any Python on this machine.
        "markers": {
            "implementation_name": sys.implementation.name,
            "implementation_version": ".".join(map(str, sys.implementation.version[:3])),
            "platform_python_implementation": platform.python_implementation(),
            "python_full_version": platform.python_version().rstrip("+"),
            "python_version": ".".join(platform.python_version_tuple()[:2]),
            "platform_machine": platform.machine(),
        },
        "glibc": (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2],
    }
    sys.stdout.write("\n" + json.dumps(facts))
