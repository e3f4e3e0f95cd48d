import pytest

from symbolize_app.report.shorten import shorten
from symbolize_app.report.wording import format_change, format_weight


@pytest.mark.parametrize(
    ("name", "width", "expected"),
    [
        ("a::new", 6, "a::new"),
        ("a::very::long::name", None, "a::very::long::name"),
        ("github.com/cockroachdb/cockroach/pkg/kv.(*Txn).Run", 30, "kv.(*Txn).Run"),
        ("main.(*queue[go.shape.struct { a int }]).take", 30, "main.(*queue[…]).take"),
        ("std::map<int, std::less<int> >::find(int const&)", 30, "std::map::find"),
        ("Log<std::pair<int, int> >::operator<<(char const*)", 30, "Log::operator<<"),
        (
            "<app::io::Reader<app::io::File> as core::fmt::Debug>::fmt",
            30,
            "app::io::Reader::fmt",
        ),
        ("one::two::three::four::five::run", 15, "four::five::run"),
        ("SELECT count(*) FROM t WHERE id IN (7) LIMIT 1", 18, "SELECT count(*)..."),
        ("pkg/storage/replica.go", 16, "...ge/replica.go"),
        ("bad\x1b", None, r"bad\x1b"),
    ],
)
def test_the_function_stays_visible(name, width, expected):
    assert shorten(name, width) == expected


def test_weights():
    assert format_weight(1536, "bytes") == "1.5 KiB"
    assert format_weight(-3 << 30, "bytes") == "-3.0 GiB"
    assert format_weight(2_500_000, "nanoseconds") == "2.5 ms"
    assert format_change(12345, "count") == "+12,345"
