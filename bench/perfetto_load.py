"""Time Perfetto's importer, which tests/perfetto_importer.py runs in Chromium.

The page has the whole trace in memory and the importer has started before the clock does, so only the import counts.
"""

from __future__ import annotations

import contextlib
import http.server
import importlib
import re
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from playwright import sync_api

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
# The tests have no types.
harness: Any = importlib.import_module("perfetto_importer")

OUT_OF_MEMORY = re.compile(r"\bOOM\b|out of memory|enlarge memory|bad_alloc|allocation failed|crashed", re.IGNORECASE)

FETCH = """async (names) => {
    window.requests = [];
    for (const name of names) {
        const response = await fetch(name);
        if (!response.ok) throw new Error(`${name}: status ${response.status}`);
        requests.push(new Uint8Array(await response.arrayBuffer()));
    }
}"""

FEED = """() => {
    port.addEventListener("message", () => { window.lastReplyTime = performance.now(); });
    window.startTime = performance.now();
    for (const request of requests.splice(0)) port.postMessage(request, [request.buffer]);
}"""


class OutOfMemory(Exception):
    pass


def seconds_to_load(browser: sync_api.Browser, trace: Path, timeout: float) -> float:
    """Raises `OutOfMemory`, or `TimeoutError` after `timeout` seconds. The trace's folder needs room for a copy."""
    with tempfile.TemporaryDirectory(dir=trace.parent) as name, serve(Path(name)) as origin, browser.new_page() as page:
        page.goto(origin)
        importer = harness.Importer(page)
        importer.rows("select 1")
        requests = write_requests(importer, trace, Path(name))
        page.evaluate(FETCH, requests)
        deadline = time.monotonic() + timeout
        try:
            page.evaluate(FEED)
            for _ in requests:
                page.set_default_timeout(max(1, 1000 * (deadline - time.monotonic())))
                reply = importer.receive()
                harness.check(reply.append_result)
                harness.check(reply.finalize_data_result)
        except sync_api.TimeoutError as error:
            raise TimeoutError from error
        except (harness.ImporterError, sync_api.Error) as error:
            if OUT_OF_MEMORY.search(str(error)):
                raise OutOfMemory from error
            raise
        milliseconds = float(page.evaluate("lastReplyTime - startTime"))
        page.set_default_timeout(harness.TIMEOUT_MS)
        if importer.rows("select count(*) from slice") == [[0]]:
            raise SystemExit(f"Perfetto's importer finds no slice in {trace}")
        return milliseconds / 1000


def write_requests(importer: Any, trace: Path, folder: Path) -> list[str]:
    """Write the requests that import `trace`, as the next ones of `importer`. Return their files' names."""
    names = []

    def write(**fields: object) -> None:
        importer.sent += 1
        request = harness.Stream(msg=[harness.Rpc(seq=importer.sent, **fields)])
        names.append(f"request-{importer.sent}")
        (folder / names[-1]).write_bytes(request.SerializeToString())

    with trace.open("rb") as file:
        while chunk := file.read(harness.CHUNK_SIZE):
            write(request=harness.Rpc.TPM_APPEND_TRACE_DATA, append_trace_data=chunk)
    write(request=harness.Rpc.TPM_FINALIZE_TRACE_DATA)
    return names


@contextlib.contextmanager
def serve(folder: Path) -> Iterator[str]:
    """Add an empty page and the importer to `folder`, and serve it on loopback. Yield the page's address."""
    (folder / "index.html").write_text("<!doctype html>")
    shipped = harness.importer_folder()
    for file in [shipped / "engine_bundle.js", *shipped.glob("trace_processor*.wasm")]:
        (folder / file.name).symlink_to(file)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def end_headers(self) -> None:
            self.send_header("Content-Security-Policy", harness.CONTENT_POLICY)
            super().end_headers()

        def log_message(self, format: str, *arguments: object) -> None:
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
