"""Drives the page of `tracemill view` and `tracemill report` in Chromium, as a user would."""

import os
import subprocess
from contextlib import contextmanager

from conftest import BINARY, run

CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
TIMEOUT_MS = 30_000
# The exit status for a damaged trace.
DAMAGED = 3

# Whether the canvas has something other than its background in the middle of a rectangle of the page.
IS_PAINTED = """(rect) => {
    const canvas = document.getElementById("timeline");
    const corner = canvas.getBoundingClientRect();
    const pixel = (x, y) => canvas.getContext("2d").getImageData(x, y, 1, 1).data.join();
    const middle = pixel(rect.x + rect.width / 2 - corner.x, rect.y + rect.height / 2 - corner.y);
    return middle !== "255,255,255,255";
}"""


class Viewer:
    """An open page, with the requests that it has made and whatever has gone wrong in it."""

    def __init__(self, page, server=None):
        self.page = page
        self.server = server
        self.requests = []
        self.problems = []
        page.set_default_timeout(TIMEOUT_MS)
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.problems.append(error.stack))
        page.on("dialog", lambda dialog: self.problems.append(dialog.message))
        page.on("console", self.note)

    def note(self, message):
        # The browser logs each refusal, which the page shows in its own way.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.problems.append(message.text)

    def settle(self):
        """Wait until the present window's answer is painted."""
        self.page.wait_for_selector('#timeline[aria-busy="false"]')
        self.page.evaluate("new Promise(requestAnimationFrame)")
        self.page.wait_for_selector('#timeline[aria-busy="false"]')

    def drawn(self, part):
        """One part of what is on the screen once it has settled."""
        self.settle()
        return self.page.evaluate("(part) => tracemill.drawn()[part]", part)

    def view(self):
        return times_of(self.drawn("view"))

    def rows(self):
        return [track for track in self.drawn("tracks") if track["kind"] == "row"]

    def show(self, begin, end):
        self.page.evaluate("([begin, end]) => tracemill.show(begin, end)", [str(begin), str(end)])

    def click(self, rect):
        self.page.mouse.click(*middle_of(rect))

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    def tab_to(self, selector):
        """Press Tab until an element shows that it has the focus."""
        for _ in range(20):
            self.page.keyboard.press("Tab")
            if self.page.locator(f"{selector}:focus-visible").count():
                return
        raise AssertionError(f"Tab does not reach {selector}")

    def is_painted(self, rect):
        return self.page.evaluate(IS_PAINTED, rect)


@contextmanager
def served(browser, folder, *arguments):
    """The viewer on a trace that it has indexed."""
    command = ["prlimit", f"--data={1 << 30}", BINARY, "view", "--no-open", *map(str, arguments)]
    environment = os.environ | {"TRACEMILL_CACHE": str(folder / "cache")}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment
    ) as server:
        try:
            address = server.stdout.readline().strip()
            assert any(line.startswith("indexed") for line in server.stderr), "the server ended before it had an index"
            with opened(browser, address, server) as viewer:
                yield viewer
        finally:
            server.kill()


@contextmanager
def reported(browser, folder, *arguments):
    """A report of a trace, which must be small and ask for nothing."""
    path = folder / "report.html"
    run("report", *arguments, "-o", path, "--force", status=(0, DAMAGED))
    assert path.stat().st_size < 5e6
    with opened(browser, path.as_uri()) as viewer:
        yield viewer
        assert [url for url in viewer.requests if not url.startswith("data:")] == [path.as_uri()]


@contextmanager
def opened(browser, address, server=None):
    with browser.new_context(viewport={"width": 1280, "height": 900}, color_scheme="light", has_touch=True) as context:
        viewer = Viewer(context.new_page(), server)
        viewer.page.goto(address)
        viewer.settle()
        yield viewer
        assert not viewer.problems


def times_of(thing):
    return int(thing["begin"]), int(thing["end"])


def middle_of(rect):
    return rect["x"] + rect["width"] / 2, rect["y"] + rect["height"] / 2
