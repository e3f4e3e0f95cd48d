"""TLS, compression and proxies, against nginx and tinyproxy."""

import ssl
import subprocess

import certifi
import pytest

from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.locator import Search
from symbolize_app.util import http
from tests.support.fetching import find, locator, nginx, publish, wanted, why_not
from tests.support.fixtures import binary
from tests.support.servers import free_port, running
from tests.support.tools import require

CPP = binary("cpp-lld")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return publish(tmp_path_factory.mktemp("www"), CPP.build_id, debuginfo=CPP.debug)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "certificate.pem"
    command = [require("openssl"), "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-days", "2"]
    command += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    command += ["-out", path, "-keyout", path.with_suffix(".key")]
    subprocess.run(command, check=True, capture_output=True)
    return path


@pytest.fixture(scope="module")
def secure(site, certificate):
    directives = (
        f"ssl_certificate {certificate}; ssl_certificate_key {certificate.with_suffix('.key')};"
    )
    directives += "location /down { return 302 http://127.0.0.1:$server_port/; }"
    with nginx(site, directives, listen="ssl") as port:
        yield f"https://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    """A proxy that wants a login, so a reply through it proves that it was used."""
    port, config = free_port(), tmp_path_factory.mktemp("proxy") / "tinyproxy.conf"
    config.write_text(f"Port {port}\nListen 127.0.0.1\nTimeout 60\nBasicAuth me secret\n")
    with running([require("tinyproxy"), "-d", "-c", config], port):
        yield f"127.0.0.1:{port}"


def test_tls_is_verified(secure, certificate, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    assert "certificate is not trusted" in why_not(CPP, secure)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate.with_name("typo")))
    assert "$SSL_CERT_FILE is not a readable file" in why_not(CPP, secure)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert "mismatch" in why_not(CPP, secure.replace("127.0.0.1", "localhost"))
    assert "redirects to an insecure" in why_not(CPP, f"{secure}/down")
    assert find(CPP, secure).detail is Detail.INLINES


def test_the_host_name_is_verified_under_libressl(secure, certificate, monkeypatch):
    monkeypatch.setattr("urllib3.util.ssl_.HAS_NEVER_CHECK_COMMON_NAME", False)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert "is for another host" in why_not(CPP, secure.replace("127.0.0.1", "localhost"))
    assert find(CPP, secure).detail is Detail.INLINES


def test_certifi_stands_in_for_a_missing_ca_store(secure, certificate, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setattr(certifi, "where", lambda: str(certificate))
    paths = ssl.get_default_verify_paths()._replace(capath=None)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths._replace(cafile="system"))
    assert "certificate is not trusted" in why_not(CPP, secure)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths._replace(cafile=None))
    assert find(CPP, secure).detail is Detail.INLINES


def test_https_to_a_plain_server(site):
    with nginx(site) as port:
        assert "TLS failed" in why_not(CPP, f"https://127.0.0.1:{port}")


def test_a_server_without_range_is_asked_to_compress(tmp_path):
    padded = tmp_path / "padded"
    padded.write_bytes(CPP.debug.read_bytes() + bytes(20_000_000))
    publish(tmp_path, CPP.build_id, debuginfo=padded)
    directives = "max_ranges 0; gzip on; gzip_types *; gzip_vary on;"
    with nginx(tmp_path, directives) as port, locator(f"http://127.0.0.1:{port}") as run:
        assert (
            Search(run, wanted(CPP), Detail.INLINES).debug_file().path.read_bytes()
            == padded.read_bytes()
        )
        assert Search(run, wanted(CPP), Detail.INLINES).bytes_downloaded < 3_000_000


def test_http_through_a_proxy(server, proxy, monkeypatch):
    server.offer(CPP, debuginfo=CPP.debug)
    monkeypatch.setenv("HTTP_PROXY", proxy)
    assert "wants a login (407)" in why_not(CPP, server.url)
    monkeypatch.setenv("HTTP_PROXY", f"http://me:secret@{proxy}")
    find(CPP, server.url)
    assert all("tinyproxy" in request.headers["Via"] for request in server.requests)
    assert not any("Proxy-Authorization" in request.headers for request in server.requests)


def test_https_through_a_proxy(secure, certificate, proxy, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setenv("HTTPS_PROXY", f"http://{proxy}")
    assert "the proxy failed (407" in why_not(CPP, secure)
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:secret@{proxy}")
    assert find(CPP, secure).detail is Detail.INLINES


def test_a_dead_proxy_is_blamed_and_no_proxy_avoids_it(server, monkeypatch):
    server.offer(CPP, debuginfo=CPP.debug)
    monkeypatch.setenv("HTTP_PROXY", f"http://me:secret@127.0.0.1:{free_port()}")
    message = why_not(CPP, server.url)
    assert "the proxy failed (connection refused)" in message and "secret" not in message
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert find(CPP, server.url).source == server.url


@pytest.mark.parametrize(
    ("url", "direct"),
    [
        ("http://a.corp.invalid:8002", True),
        ("http://me:secret@corp.invalid", True),
        ("http://notcorp.invalid", False),
        ("http://10.1.2.3", True),
        ("http://11.1.2.3", False),
    ],
)
def test_no_proxy_takes_domains_and_networks(monkeypatch, url, direct):
    monkeypatch.setenv("HTTP_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", ".corp.invalid, 10.0.0.0/8")
    assert http.proxy_for(url) == ("" if direct else "http://proxy.invalid:3128")
