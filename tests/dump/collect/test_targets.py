import pytest

from symbolize_app.dump.collect import plans_for, read_targets
from symbolize_app.util.problems import UsageError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_targets_file_adds_to_the_command_line(tmp_path, encoding):
    file = tmp_path / "targets"
    lines = [
        "# web",
        "a=http://h/x?n=1",
        "",
        " b = http://h:2  # note",
        "c\thttps://h",
        "c=https://h",
    ]
    file.write_bytes("\r\n".join(lines).encode(encoding))
    assert read_targets(["a=http://h"], file) == {
        "a": ["http://h", "http://h/x?n=1"],
        "b": ["http://h:2"],
        "c": ["https://h"],
    }


@pytest.mark.parametrize(
    "name", ["", "..", ".", "../x", "a/b", "a\\b", "/x", "x.", "-x", "a\0", "a" * 129]
)
def test_a_name_cannot_leave_its_folder(name):
    with pytest.raises(UsageError, match="cannot name a folder"):
        read_targets([f"{name}=http://h"], None)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ([], "no targets"),
        (["http://me:secret@h"], "target 1 is not NAME=URL"),
        (["http://h/?token=secret"], "target 1 is not NAME=URL"),
        (["a=http://h", "b=me:secret@h:6060"], "target 2: h:6060 is not an http"),
        (["a=file:///etc/passwd"], "not an http"),
        (["a=http://me:secret@h:port"], "not an http"),
        (["a=http://h", "A=http://i"], "one folder"),
    ],
)
def test_mistakes_are_named_without_credentials(typed, message):
    with pytest.raises(UsageError, match=message) as raised:
        read_targets(typed, None)
    assert "secret" not in str(raised.value)


def test_a_mistake_in_a_file_has_its_line(tmp_path):
    with pytest.raises(UsageError, match="no such file"):
        read_targets([], tmp_path / "targets")
    (tmp_path / "targets").write_text("a=http://h\n\nb\n")
    with pytest.raises(UsageError, match="line 3 is not NAME=URL"):
        read_targets([], tmp_path / "targets")


@pytest.mark.parametrize(
    ("path", "first_requests"),
    [
        ("", ["/debug/pprof/heap?gc=1", "/prof/heap", "/heap"]),
        ("/proxy/", ["/proxy/debug/pprof/heap?gc=1", "/proxy/prof/heap", "/proxy/heap"]),
        ("/debug/pprof", ["/debug/pprof/heap?gc=1"]),
        ("/x/debug/pprof/", ["/x/debug/pprof/heap?gc=1"]),
        ("/prof/", ["/prof/heap"]),
        ("/debug/pprof/mutex", ["/debug/pprof/mutex"]),
        ("/?action=dump", ["/?action=dump"]),
    ],
)
def test_what_a_url_stands_for(path, first_requests):
    plans = plans_for(f"http://h{path}", 10)
    assert [plan[0].url.removeprefix("http://h") for plan in plans] == first_requests


@pytest.mark.parametrize(
    ("path", "seconds"), [("profile?seconds=90", 90), ("profile", 30), ("x", 0)]
)
def test_a_full_url_is_given_the_time_that_it_samples_for(path, seconds):
    assert plans_for(f"http://h/{path}", 10)[0][0].seconds == seconds
