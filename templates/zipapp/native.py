"""Stands for a package of native code, and points it at the folder for this platform.

On any other the import fails, and protobuf and zstd each have a fallback.
"""

import os
import sys

_machine = os.uname().machine if hasattr(os, "uname") else ""
_is_free_threaded = "t" in getattr(sys, "abiflags", "")  # it cannot load the stable ABI
_is_loadable = sys.maxsize > 1 << 32 and not _is_free_threaded
if __name__ == "backports":
    _is_loadable = _is_loadable and sys.version_info < (3, 10)  # built for Apple's Python alone
_folders = [f"{sys.platform}-{machine}" for machine in (_machine, "universal2") if _is_loadable]
__path__ = [os.path.join(os.path.dirname(__file__), folder) for folder in _folders]
