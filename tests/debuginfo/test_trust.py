"""Who gets the user's credentials, and whose files reach whose names."""

import base64

import pytest

from tests.support.fetching import Recorder, answer, cached, find, locator, why_not
from tests.support.fixtures import binary

CPP = binary("cpp-lld")
PATH = f"/buildid/{CPP.build_id}/debuginfo"


@pytest.fixture(autouse=True)
def users_headers(tmp_path, monkeypatch):
    (tmp_path / "headers").write_text("X-Token: secret\n")
    monkeypatch.setenv("DEBUGINFOD_HEADERS_FILE", str(tmp_path / "headers"))


def tokens(server, header="X-Token"):
    return {request.headers[header] for request in server.requests}


def with_login(url):
    return url.replace("//", "//me:se%2Fcret@")


def test_the_users_server_gets_the_credentials_and_nothing_stored_holds_them(server):
    server.offer(CPP, debuginfo=CPP.debug)
    progress = Recorder()
    found = find(CPP, f"{with_login(server.url)}/?key=secret", progress=progress)
    assert tokens(server) == {"secret"}
    assert tokens(server, "Authorization") == {f"Basic {base64.b64encode(b'me:se/cret').decode()}"}
    assert server.requests[0].path == f"{PATH}?key=secret"
    assert found.source == server.url
    assert "cret" not in str(vars(progress))
    stored = [path.read_bytes() for path in cached("*") if path.is_file()]
    assert any(server.url.encode() in content for content in stored)
    assert not any(b"cret" in content for content in stored)


@pytest.mark.parametrize("status", [403, 404, 500])
def test_no_message_holds_a_credential(server, status):
    server.script["rest"] = answer(status)
    assert "cret" not in why_not(CPP, f"{with_login(server.url)}?key=secret")


def test_a_manifests_server_is_shown_first_even_when_quiet_and_gets_no_headers(server):
    progress, shown = Recorder(), []
    server.offer(CPP, debuginfo=CPP.debug)
    server.script[1] = lambda handler: (shown.extend(progress.warnings), handler.serve())
    find(CPP, manifest_servers=[server.url], progress=progress)
    assert shown == [f"asking {server.url}, which the dump names"]
    assert tokens(server) == {None}


def test_one_dumps_server_cannot_affect_another_dump(server, other_server):
    server.offer(CPP, debuginfo=CPP.debug)
    found = find(CPP, manifest_servers=[server.url])
    assert find(CPP, manifest_servers=[server.url], offline=True) == found
    for options in ({}, {"manifest_servers": [other_server.url]}):
        why_not(CPP, **options)
        with locator(**options) as run:
            assert found.scope not in run.scopes


def test_credentials_stay_behind_at_a_redirect_to_another_server(server, other_server):
    other_server.offer(CPP, debuginfo=CPP.debug)
    server.script["rest"] = lambda handler: handler.answer(
        302, headers={"Location": other_server.url + PATH if handler.path == "/moved" else "/moved"}
    )
    assert find(CPP, with_login(server.url)).source == server.url
    assert tokens(server) == {"secret"}
    assert tokens(other_server) == tokens(other_server, "Authorization") == {None}
    assert None not in tokens(other_server, "Range")


@pytest.mark.parametrize("location", [CPP.debug.as_uri(), "s3://bucket/key", "http://["])
def test_a_redirect_leads_only_to_the_web(server, location):
    server.script["rest"] = answer(302, Location=location)
    assert "non-HTTP address" in why_not(CPP, manifest_servers=[server.url])


def test_a_loop_of_redirects_ends(server):
    server.script["rest"] = answer(302, Location="/again")
    assert "redirects without end" in why_not(CPP, server.url)
