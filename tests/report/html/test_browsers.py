"""One walk through a real report in Firefox and in WebKit. The other tests use Chromium."""

import pytest

from tests.support import webdriver

_WHEN_DRAWN = """
  const [before, done] = arguments;
  const text = (selector) => document.querySelector(selector)?.textContent;
  const check = () => {
    if (text("#no-graph").includes("could not")) return done({ error: text("#no-graph") });
    const { drawn } = document.documentElement.dataset;
    if (drawn !== location.hash || drawn === before) return setTimeout(check, 20);
    const canvas = document.querySelector("canvas");
    const box = canvas.getBoundingClientRect();
    const scale = canvas.width / box.width;
    done({
      drawn,
      total: Number(document.querySelector("#total data").value),
      chosen: text("#panel:not([hidden]) h2"),
      line: text('#lines [aria-current="true"]'),
      color: [...canvas.getContext("2d").getImageData(box.width * scale / 2, 3 * scale, 1, 1).data],
      corner: [box.left, box.top],
    });
  };
  check();
"""


@pytest.mark.parametrize("browser_of", [webdriver.firefox, webdriver.webkit])
def test_it_opens_on_the_finding_and_answers_a_click(browser_of, tmp_path, service_report, answer):
    dump, path = service_report("rust-leak")
    top = answer("top", dump)
    with browser_of(tmp_path) as send:
        send("open", url=path.as_uri())
        opened = send("run", script=_WHEN_DRAWN, args=[None])
        assert "error" not in opened
        assert "keep_for_retry" in opened["chosen"]
        assert opened["line"].startswith("line 34+23.7 MiB")
        red, _, blue, alpha = opened["color"]
        assert (red > blue + 5, alpha) == (True, 255)

        send("open", url=f"{path.as_uri()}#kind=heap")
        whole = send("run", script=_WHEN_DRAWN, args=[opened["drawn"]])
        assert (whole["total"], whole["chosen"]) == (top["total"], None)

        left, upper = map(round, whole["corner"])
        steps = [
            {"type": "pointerMove", "x": left + 30, "y": upper + 70},
            {"type": "pointerDown", "button": 0},
            {"type": "pointerUp", "button": 0},
        ]
        mouse = {"type": "pointer", "id": "mouse", "parameters": {"pointerType": "mouse"}}
        send("act", actions=[{**mouse, "actions": steps}])
        assert "insert_row" in send("run", script=_WHEN_DRAWN, args=[whole["drawn"]])["chosen"]
