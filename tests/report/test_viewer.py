"""The rotatable cortex in headless Chromium, driven over the WebDriver protocol."""

import json
import re
import shutil
import subprocess
from http.client import HTTPConnection

import pytest

from tests.report import planted

pytestmark = [
    pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium and chromedriver"),
    pytest.mark.xdist_group("viewer"),
]
# Without the cache, Back loads the page again and then restores its controls.
OPTIONS = ["--headless", "--no-sandbox", "--disable-features=BackForwardCache"]
OPTIONS += ["--disable-background-networking", "--window-size=1000,1000"]
DOWN, LEFT = "\ue015", "\ue012"
PIXELS = """const canvas = document.querySelector('canvas'), {width, height} = canvas;
const image = canvas.getContext('2d').getImageData(0, 0, width, height);
const pixels = new Uint32Array(image.data.buffer);
"""


class Browser:
    def __init__(self, port):
        self.server, self.session = HTTPConnection("127.0.0.1", port, timeout=120), "/session"
        wanted = {"alwaysMatch": {"goog:chromeOptions": {"args": OPTIONS}}}
        self.session += "/" + self.ask("", capabilities=wanted)["sessionId"]

    def ask(self, path, method="POST", **body):
        self.server.request(method, self.session + path, json.dumps(body))
        response = self.server.getresponse()
        value = json.load(response)["value"]
        assert response.status == 200, value
        return value

    def run(self, script):
        """Once the page has drawn what it had queued."""
        wrapped = (
            f"requestAnimationFrame(() => setTimeout(() => arguments[0]((() => {{{script}}})())))"
        )
        return self.ask("/execute/async", script=wrapped, args=[])

    def text(self, selector):
        return self.run(f"return document.querySelector('{selector}').textContent").strip()

    def find(self, selector):
        return self.ask("/element", using="css selector", value=selector)

    def press(self, selector, keys):
        (element,) = self.find(selector).values()
        self.ask(f"/element/{element}/value", text=keys)

    def touch_the_middle(self):
        self.run("document.querySelector('canvas').scrollIntoView({block: 'center'})")
        steps = [{"type": "pointerMove", "origin": self.find("canvas"), "x": 0, "y": 0}]
        steps += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        finger = {"type": "pointer", "id": "finger", "parameters": {"pointerType": "touch"}}
        self.ask("/actions", actions=[finger | {"actions": steps}])

    def picture(self):
        return self.run(PIXELS + "return pixels.reduce((hash, p) => (hash * 31 + p) | 0, 0)")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = planted.simulated_study(tmp_path_factory.mktemp("viewer"), decoding={"enabled": False})
    planted.write_results(study)
    planted.blank_figures(study)
    planted.build_page(study)
    return study


@pytest.fixture(scope="module")
def chromium():
    with subprocess.Popen(
        ["chromedriver", "--port=0"], stdout=subprocess.PIPE, text=True
    ) as driver:
        try:
            ports = (re.search(r"successfully on port (\d+)", line) for line in driver.stdout)
            yield (browser := Browser(int(next(filter(None, ports))[1])))
            browser.ask("", "DELETE")
        finally:
            driver.terminate()


@pytest.fixture
def browser(chromium, study):
    chromium.ask("/url", url="about:blank")
    chromium.ask("/url", url=(study.config.results / "report.html").as_uri())
    return chromium


def test_the_parcel_being_read_is_marked_and_follows_the_map(browser, study):
    plain = browser.picture()
    browser.touch_the_middle()
    assert browser.picture() != plain
    for figure, column in [("cortex", "pearson"), ("movie_share", "share")]:
        name, value = browser.text("output").split(",")[0].split(": ")
        table = planted.read_tsv(study.folder / f"figures/{figure}.tsv").set_index("name")
        assert "_LH_" in name and value == f"{table[column][name]:.3f}"
        browser.press("select", DOWN)


def test_after_back_the_map_is_the_one_that_the_menu_names(browser):
    browser.press("select", DOWN)
    chosen = browser.picture()
    browser.ask("/url", url="about:blank")
    browser.ask("/back")
    assert browser.text("option:checked") == "The movie's share"
    assert browser.picture() == chosen


def test_the_mosaic_has_a_key(browser):
    browser.press("select", 4 * DOWN)
    assert browser.text(".scale") == "audiotextvideono winner"


def test_from_above_the_poles_are_in_view_and_the_sides_are_marked(browser):
    browser.run("""window.marks = {};
        CanvasRenderingContext2D.prototype.fillText = (letter, x) => (marks[letter] = x)""")
    browser.press("canvas", 8 * DOWN + 6 * LEFT)  # tilted to the top, and turned face up
    edges = (
        "[pixels.slice(0, width), pixels.slice(-width), pixels].map((part) => part.some(Boolean))"
    )
    assert browser.run(f"{PIXELS} return {edges}") == [False, False, True]
    marks = browser.run("return marks")
    assert marks["L"] < 200 and marks["R"] > 600
