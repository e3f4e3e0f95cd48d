"""Drives a report in real Chromium, as a reader would."""

from contextlib import contextmanager

from tests.support.tools import missing, require

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]


@contextmanager
def chromium():
    executable = require("chromium", "chromium-browser", "google-chrome")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("playwright")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=QUIET)
        try:
            yield browser
        finally:
            browser.close()


class Report:
    """A report in a tab. Each action returns once the page has drawn its result."""

    ROW_HEIGHT, FOLD_HEIGHT = 22, 15

    def __init__(self, page):
        self.page = page

    def settle(self):
        fragment = self.page.evaluate("location.hash")
        self.page.wait_for_selector(f'html[data-drawn="{fragment}"]', state="attached")

    def back(self):
        self.page.go_back()
        self.settle()

    def text(self, selector):
        return " ".join(self.page.locator(selector).inner_text().split())

    def rows(self, selector):
        """For each such element: its first title or else its text, then its exact numbers."""
        rows = self.page.locator(selector).evaluate_all(
            """(rows) => rows.map((row) => [
              row.querySelector("[title]:not(data)")?.title || row.firstChild.textContent,
              ...[...row.querySelectorAll("data")].map((each) => Number(each.value)),
            ])"""
        )
        return list(map(tuple, rows))

    def click(self, selector):
        self.page.click(selector)
        self.settle()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def options(self):
        if not self.page.is_visible("#options"):
            self.page.click("#more")
        return self

    def choose(self, **labels):
        for field, label in labels.items():
            self.options().page.select_option(f"#{field}", label=label)
            self.settle()

    def search(self, text):
        self.page.fill("#search", text)
        self.settle()

    def add(self, field, text):
        """A filter: label, focus, ignore or hide."""
        self.options().page.fill(f"#{field}", text)
        self.press("Enter")

    def total(self):
        return float(self.page.get_attribute("#total data", "value"))

    def places(self):
        """Every row of the table: the full name, then the exact numbers."""
        self.page.eval_on_selector("#show-more", "(more) => { while (!more.hidden) more.click() }")
        return self.rows("#places tbody tr")

    def nodes(self):
        """Each node's total."""
        return {name: total for name, *_, total in self.rows("#node-list [data-node] .node-line")}

    def saved_text(self):
        """All the text that Save image draws."""
        return self.page.evaluate(
            """() => {
              const drawn = [];
              const { fillText } = CanvasRenderingContext2D.prototype;
              CanvasRenderingContext2D.prototype.fillText = (text) => drawn.push(text);
              document.getElementById("save-image").click();
              CanvasRenderingContext2D.prototype.fillText = fillText;
              return drawn.join(" ");
            }"""
        )

    def scroll_top(self):
        return self.page.eval_on_selector("#graph", "(graph) => graph.scrollTop")

    def hover(self, share, row, folds=0):
        """The tooltip's lines for the frame at this share of the width, in this visible row.

        `folds` of the rows down to it, itself included, are folded library frames.
        """
        self.page.hover("canvas", position=self._position(share, row, folds))
        return self.tooltip()

    def zoom(self, share, row, folds=0):
        self.page.click("canvas", position=self._position(share, row, folds))
        self.settle()

    def tooltip(self):
        tooltip = self.page.locator("#tooltip")
        return tooltip.inner_text().splitlines() if tooltip.is_visible() else []

    def color(self, share, row):
        """Red, green and blue at a frame's lower edge, clear of its text."""
        x = self._position(share, row)["x"]
        return self.page.evaluate(
            """([x, y]) => {
              const copy = new OffscreenCanvas(1, 1).getContext("2d");
              copy.drawImage(document.querySelector("canvas"), -x, -y);
              return [...copy.getImageData(0, 0, 1, 1).data.slice(0, 3)];
            }""",
            [round(x), (row + 1) * self.ROW_HEIGHT - 4],
        )

    def _position(self, share, row, folds=0):
        width = self.page.locator("canvas").bounding_box()["width"]
        bottom = (row + 1 - folds) * self.ROW_HEIGHT + folds * self.FOLD_HEIGHT
        return {"x": share * width, "y": bottom - 7}
