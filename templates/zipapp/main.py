"""The zipapp's first code, in syntax that Python 2 can parse.

shiv checks no version, and dies with a traceback where it cannot unpack itself.
"""

import os
import sys

if sys.version_info < (3, 9):  # noqa: UP036
    found = ".".join(map(str, sys.version_info[:2]))
    sys.exit(
        "symbolize needs Python 3.9 or later, and this is " + found + "; run it with a newer one"
    )


def unpacking_folders():
    """The usual one, then one under /tmp that nobody else can have put code into."""
    yield os.environ.get("SHIV_ROOT") or os.path.expanduser(os.path.join("~", ".shiv"))

    import atexit
    import shutil
    import stat
    import tempfile

    if hasattr(os, "getuid"):
        folder = os.path.join(tempfile.gettempdir(), "symbolize-app-" + str(os.getuid()))
        if not os.path.lexists(folder):
            os.makedirs(folder, 0o700, exist_ok=True)
        found = os.lstat(folder)
        if (found.st_uid, found.st_mode) == (os.getuid(), stat.S_IFDIR | 0o700):
            yield folder
    folder = tempfile.mkdtemp(prefix="symbolize-app-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    yield folder


def start():
    import _bootstrap

    for name in ("SHIV_ENTRY_POINT", "SHIV_MODULE", "SHIV_CONSOLE_SCRIPT", "SHIV_INTERPRETER"):
        os.environ.pop(name, None)  # meant for some other zipapp
    for folder in unpacking_folders():
        if not folder.startswith("~"):  # without a home, it stays as it is
            os.environ["SHIV_ROOT"] = folder
            try:
                _bootstrap.bootstrap()  # runs the program, which never returns
            except OSError as error:
                if "_symbolize_start" in sys.modules:
                    raise
                failure = error
    raise failure


try:
    start()
except KeyboardInterrupt:
    sys.exit(130)
except OSError as error:
    sys.exit(
        "symbolize: cannot unpack itself: " + str(error) + "; set SHIV_ROOT to a writable folder"
    )
