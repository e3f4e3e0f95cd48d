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

    ROW_HEIGHT = 20

    def __init__(self, page):
        self.page = page

    def settle(self):
        fragment = self.page.evaluate("location.hash")
        self.page.wait_for_selector(f'html[data-drawn="{fragment}"]', state="attached")

    def text(self, selector):
        return self.page.locator(selector).inner_text()

    def click(self, selector):
        self.page.click(selector)
        self.settle()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def choose(self, **labels):
        for field, label in labels.items():
            self.page.select_option(f"#{field}", label=label)
        self.settle()

    def search(self, text):
        self.page.fill("#search", text)
        self.settle()

    def add_label(self, text):
        self.page.fill("#label", text)
        self.press("Enter")

    def total(self):
        return int(self.page.get_attribute("#total strong", "title").replace(",", ""))

    def functions(self):
        """Every row of the function table: the full name, then the exact numbers."""
        rows = self.page.evaluate(
            """() => {
              const more = document.querySelector("#show-more");
              while (!more.hidden) more.click();
              return [...document.querySelectorAll("#functions tbody tr")].map((row) => [
                row.querySelector("button").title,
                ...[...row.querySelectorAll("data")].map((each) => Number(each.value)),
              ]);
            }"""
        )
        return list(map(tuple, rows))

    def hover(self, share, row):
        """The tooltip's lines for the frame at this share of the width, in this visible row."""
        self.page.hover("canvas", position=self._position(share, row))
        return self.tooltip()

    def zoom(self, share, row):
        self.page.click("canvas", position=self._position(share, row))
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

    def _position(self, share, row):
        width = self.page.locator("canvas").bounding_box()["width"]
        return {"x": share * width, "y": (row + 0.5) * self.ROW_HEIGHT}
