"""Firefox and WebKit, each through its own WebDriver server. Playwright needs patched builds.

Each yields `send(command, **parameters)` for the commands in `_COMMANDS`.
"""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from tests.support.tools import require

# Marionette's name, and the standard's path.
_COMMANDS = {
    "open": ("WebDriver:Navigate", "url"),
    "run": ("WebDriver:ExecuteAsyncScript", "execute/async"),
    "act": ("WebDriver:PerformActions", "actions"),
}
_TIMEOUT = 120
_QUIET_FIREFOX = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,",
    "datareporting.policy.dataSubmissionEnabled": False,
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "media.gmp-manager.updateEnabled": False,
}


@contextmanager
def firefox(folder):
    port = _free_port()
    preferences = {**_QUIET_FIREFOX, "marionette.port": port}
    lines = (f'user_pref("{key}", {json.dumps(value)});\n' for key, value in preferences.items())
    (folder / "user.js").write_text("".join(lines))
    command = [require("firefox-esr", "firefox"), "--headless", "--marionette", "--profile", folder]
    with (
        _running(command, folder, MOZ_DISABLE_NONLOCAL_CONNECTIONS="1"),
        _connected(port) as connection,
        connection.makefile("rb") as replies,
    ):

        def receive():
            length = b"".join(iter(lambda: replies.read(1).strip(b":"), b""))
            return json.loads(replies.read(int(length)))

        def ask(name, parameters):
            message = json.dumps([0, 1, name, parameters]).encode()
            connection.sendall(b"%d:%s" % (len(message), message))
            _, _, error, result = receive()
            assert not error, error
            return result.get("value")

        receive()  # its greeting
        ask("WebDriver:NewSession", {})
        yield lambda command, **parameters: ask(_COMMANDS[command][0], parameters)


@contextmanager
def webkit(folder):
    """WebKitGTK, which has Safari's engine. It makes no request of its own."""
    port = _free_port()
    driver = [require("WebKitWebDriver"), "--host=127.0.0.1", f"--port={port}"]
    command = [require("xvfb-run"), "--auto-servernum", *driver]

    def ask(path, parameters):
        with closing(HTTPConnection("127.0.0.1", port, timeout=_TIMEOUT)) as server:
            server.request("POST", f"/session{path}", json.dumps(parameters))
            response = server.getresponse()
            reply = json.load(response)
        assert response.status == 200, reply
        return reply["value"]

    with _running(command, folder, WEBKIT_DISABLE_COMPOSITING_MODE="1", NO_AT_BRIDGE="1"):
        _connected(port).close()
        session = ask("", {"capabilities": {}})["sessionId"]
        yield lambda command, **parameters: ask(f"/{session}/{_COMMANDS[command][1]}", parameters)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _connected(port):
    deadline = time.monotonic() + _TIMEOUT
    while True:
        try:
            return socket.create_connection(("127.0.0.1", port), _TIMEOUT)
        except ConnectionRefusedError:
            assert time.monotonic() < deadline, "the browser did not start"
            time.sleep(0.1)


@contextmanager
def _running(command, home, **variables):
    """In a process group of its own, which ends with the block."""
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(home), **variables}
    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGTERM)
