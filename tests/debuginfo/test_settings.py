"""The order of servers. Nothing here makes a request, least of all to the default server."""

import pytest

from symbolize_app.debuginfo.settings import MATERIALIZE_SERVER, NamedBy, Settings
from symbolize_app.debuginfo.sources.given import GivenFiles
from symbolize_app.util.problems import UsageError

FLAG, MZ, DUMP, PRESET = (f"https://{name}.invalid" for name in ("flag", "mz", "dump", "preset"))


@pytest.mark.parametrize(
    ("flag", "mz", "dump", "name", "first"),
    [
        ([FLAG], MZ, [DUMP], "clusterd", [FLAG, MZ]),
        ([FLAG], "", [DUMP], "clusterd", [FLAG]),
        ([], MZ, [DUMP], "clusterd", [MZ]),
        ([], "", [DUMP], "clusterd", [DUMP]),
        ([], "", ["file:///etc"], "clusterd", []),
        ([], "", [], "clusterd", [MATERIALIZE_SERVER]),
        ([], "", [], "environmentd", [MATERIALIZE_SERVER]),
        ([], "", [], "cockroach", []),
        ([f"{FLAG}/", FLAG], "", [], "cockroach", [FLAG]),
    ],
)
def test_order(monkeypatch, flag, mz, dump, name, first):
    monkeypatch.setenv("MZ_DEBUGINFO_URL", mz)
    monkeypatch.setenv("DEBUGINFOD_URLS", f" ima:enforcing {PRESET}/ ")
    assert [server.url for server in Settings(flag, dump).servers(name)] == [*first, PRESET]


def test_only_what_the_user_named_counts_as_the_users(monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_URLS", PRESET)
    dump, preset = Settings(manifest_servers=[DUMP, PRESET]).servers()
    assert (dump.named_by, preset.named_by) == (NamedBy.MANIFEST, NamedBy.USER)
    assert dump.scope != preset.scope
    assert Settings().servers("clusterd")[0].named_by is NamedBy.DEFAULT


@pytest.mark.parametrize(
    "url",
    [
        "file:///etc",
        "s3://bucket",
        "ftp://host.invalid",
        "http://",
        "http://[",
        "http://host.invalid:port",
        "http://host.invalid/\x1b[2J",
        "http://asked.invalid/@shown.invalid",
    ],
)
def test_a_manifest_may_name_only_web_servers(url):
    settings = Settings(manifest_servers=[url])
    assert settings.servers() == []
    assert len(settings.warnings) == 1 and settings.warnings[0].isprintable()


def test_credentials_are_never_described():
    settings = Settings(["https://me:secret@host.invalid/path?token=secret"])
    assert settings.describe() == ["https://host.invalid/path"]
    assert "secret" not in repr(settings.servers())


@pytest.mark.parametrize(
    "url",
    [
        *("host:8002", "/a/folder", "http://one.invalid http://two.invalid", "me:secret@host"),
        *("http://me:se/cret@host", "http://me:secret?@host", "http://host?token=se@cret"),
    ],
)
def test_a_bad_server_is_a_usage_error(url):
    with pytest.raises(UsageError, match=r"--server names .* https://HOST") as caught:
        Settings([url])
    assert "cret" not in str(caught.value)


def test_a_missing_symbols_path_is_a_usage_error(tmp_path):
    with pytest.raises(UsageError, match="no such file or folder"):
        GivenFiles([tmp_path / "typo"])


def test_bad_shared_settings_cost_only_a_warning(monkeypatch, tmp_path):
    (tmp_path / "headers").write_text("X-Team: a\n\nsecret with no name\n")
    monkeypatch.setenv("DEBUGINFOD_HEADERS_FILE", str(tmp_path / "headers"))
    monkeypatch.setenv("DEBUGINFOD_TIMEOUT", "soon")
    monkeypatch.setenv("DEBUGINFOD_URLS", "nonsense")
    settings = Settings()
    assert (settings.timeout, settings.headers) == (90, {"X-Team": "a"})
    assert len(settings.warnings) == 3 and "secret" not in str(settings.warnings)


def test_a_timeout_of_zero_is_none(monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_TIMEOUT", "0")
    assert Settings().timeout is None
