"""The real `aws`, against moto, and against a scripted endpoint for what moto will not say."""

import os
import urllib.request

import pytest

from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.locator import Search
from tests.support import profiles
from tests.support.cli import record_of
from tests.support.fetching import answer, find, locator, wanted, why_not
from tests.support.fixtures import binary
from tests.support.indexes import index_of, indexed
from tests.support.servers import free_port, running
from tests.support.tools import require

CPP, RUST = binary("cpp-lld"), binary("rust-lld")
BUCKET = "s3://symbols/releases"


@pytest.fixture(autouse=True)
def aws_profile(server, private_home, monkeypatch):
    """Only this profile has credentials, and `aws` may contact only loopback."""
    (credentials := private_home / "credentials").write_text(
        "[support]\naws_access_key_id = testing\naws_secret_access_key = testing\n"
    )
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "ENDPOINT_URL_S3"):
        monkeypatch.delenv(f"AWS_{name}", raising=False)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(credentials))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(private_home / "config"))
    monkeypatch.setenv("AWS_PROFILE", "support")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)


@pytest.fixture
def moto(monkeypatch):
    require("aws")
    port = free_port()
    with running([require("moto_server"), "-H", "127.0.0.1", "-p", port], port):
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        key = f"symbols/releases/buildid/{CPP.build_id}/executable"
        for path, data in (("symbols", b""), (key, CPP.path.read_bytes())):
            headers = {"Content-Type": "application/octet-stream"}
            put = urllib.request.Request(
                f"http://127.0.0.1:{port}/{path}", data, headers, method="PUT"
            )
            urllib.request.urlopen(put).close()
        yield


def s3_error(status, code):
    return answer(
        status, f"<Error><Code>{code}</Code><Message>arn:secret</Message></Error>".encode()
    )


def test_a_private_bucket_is_read_by_range(moto):
    with locator(BUCKET) as run:
        found = Search(run, wanted(CPP), Detail.INLINES).debug_file()
        assert Search(run, wanted(CPP), Detail.INLINES).layouts()[0] == CPP.layout
        assert Search(run, wanted(CPP), Detail.INLINES).bytes_downloaded > 0
    assert found.source == BUCKET
    with open_elf(found.path) as copy, open_elf(CPP.path) as original:
        assert not copy.has_code
        ours, theirs = (elf.section(".debug_info") for elf in (copy, original))
        assert copy.read(ours.file_offset, ours.size) == original.read(
            theirs.file_offset, theirs.size
        )


@pytest.mark.parametrize(
    ("status", "code", "message", "requests"),
    [
        (
            400,
            "ExpiredToken",
            "credentials for s3://symbols/releases have expired; run `aws sso",
            1,
        ),
        (403, "AccessDenied", "refused access", 2),
        (404, "NoSuchBucket", "no such bucket", 1),
    ],
)
def test_each_error_has_its_message(server, status, code, message, requests):
    require("aws")
    server.script["rest"] = s3_error(status, code)
    reason = why_not(CPP, BUCKET)
    assert message in reason and "secret" not in reason
    assert len(server.requests) == requests


def test_an_unknown_profile(monkeypatch):
    require("aws")
    monkeypatch.setenv("AWS_PROFILE", "typo")
    assert "no valid AWS credentials" in why_not(CPP, BUCKET)


def test_a_busy_bucket_and_a_cut_are_tried_again(server):
    require("aws")
    server.files[f"/symbols/releases/buildid/{CPP.build_id}/debuginfo"] = CPP.debug.read_bytes()
    server.script = {1: s3_error(503, "SlowDown"), 3: lambda handler: handler.serve(cut_after=100)}
    assert find(CPP, BUCKET).detail is Detail.INLINES
    assert server.requests[-1].headers["If-Match"]


def test_without_aws(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "install the AWS CLI" in why_not(RUST, BUCKET)


def test_an_index_is_all_that_is_fetched(moto, tmp_path):
    heap = binary("heap")
    path = indexed(heap.path, tmp_path / "indexed")
    url = f"{os.environ['AWS_ENDPOINT_URL']}/symbols/releases/buildid/{heap.build_id}/debuginfo"
    headers = {"Content-Type": "application/octet-stream"}
    urllib.request.urlopen(
        urllib.request.Request(url, path.read_bytes(), headers, method="PUT")
    ).close()
    profile = profiles.write(tmp_path / "dump" / "a.pprof", profiles.bare_profile(heap))
    (row,) = record_of(profile, "--server", BUCKET)["binaries"]
    assert (row["engine"], row["status"]) == ("index", "OK")
    assert row["bytes_downloaded"] < len(index_of(path)) + 100_000 < path.stat().st_size / 2
