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


def restore_missing_files(bootstrap, root):
    """shiv takes its folder for whole, but a cleaner of /tmp or a virus scanner removes files."""
    with bootstrap.current_zipfile() as archive:
        environment = bootstrap.Environment.from_json(archive.read("environment.json").decode())
        folder = str(bootstrap.cache_path(archive, root, environment.build_id))
        if not os.path.isdir(os.path.join(folder, "site-packages")):
            return
        for entry in archive.infolist():
            file = os.path.join(folder, entry.filename)
            if entry.filename.startswith("site-packages/") and size_of(file) != entry.file_size:
                os.makedirs(os.path.dirname(file), exist_ok=True)
                partial = file + "." + str(os.getpid())  # another run may be reading the folder
                with open(partial, "wb") as stream:
                    stream.write(archive.read(entry))
                os.replace(partial, file)


def size_of(file):
    try:
        return os.path.getsize(file)
    except OSError:
        return None


def start():
    import _bootstrap

    for name in ("SHIV_ENTRY_POINT", "SHIV_MODULE", "SHIV_CONSOLE_SCRIPT", "SHIV_INTERPRETER"):
        os.environ.pop(name, None)  # meant for some other zipapp
    for folder in unpacking_folders():
        if not folder.startswith("~"):  # without a home, it stays as it is
            os.environ["SHIV_ROOT"] = folder
            try:
                restore_missing_files(_bootstrap, folder)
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
