"""What shiv runs: puts the vendored packages ahead of the host's, then starts the program."""

import os
import sys


def main() -> int:
    vendored = os.path.dirname(__file__)
    sys.path.insert(0, vendored)  # shiv leaves $PYTHONPATH ahead of it
    for name in list(sys.modules):  # a host's .pth file may have imported these already
        if name.partition(".")[0] in ("google", "backports"):
            del sys.modules[name]
    sys.dont_write_bytecode = False  # the folder is ours, and every start would compile again

    from symbolize_app.cli import main as run

    return run()
