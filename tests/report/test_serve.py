import errno
import http.client
import socket
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from symbolize_app.report.serve import claim_port, serve
from symbolize_app.util.problems import SymbolizeError

SERVER = """
from symbolize_app.report.serve import serve
serve(b"<p>the report</p>", 0, lambda url: print(url, flush=True))
"""


@pytest.fixture(scope="module")
def url():
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE) as server:
        try:
            yield urlsplit(server.stdout.readline().decode().strip())
        finally:
            server.kill()


def get(url, path="/", **headers):
    with closing(http.client.HTTPConnection(url.hostname, url.port, timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


def test_the_page_is_served_on_loopback_as_soon_as_the_url_is_told(url):
    assert url.hostname == "127.0.0.1"
    assert get(url) == (200, b"<p>the report</p>")


def test_a_tunnel_may_change_the_port(url):
    assert get(url, Host="localhost:9")[0] == 200


@pytest.mark.parametrize("host", ["example.test", "localhost.example.test:80", ""])
def test_a_request_under_another_name_is_refused(url, host):
    status, body = get(url, Host=host)
    assert status == 403
    assert b"the report" not in body


def test_nothing_but_the_page_is_served(url):
    assert get(url, "/pyproject.toml")[0] == 404


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(SymbolizeError, match=f"port {port} is taken.*--port"):
            serve(b"", port, pytest.fail)


def test_a_port_that_needs_root_is_not_called_taken(monkeypatch):
    def refuse(self, address):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(socket.socket, "bind", refuse)
    with pytest.raises(SymbolizeError, match="port 0: permission denied"):
        claim_port(0)
