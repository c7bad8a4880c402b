"""The page of `tracemill view` and `tracemill report`, in Chromium."""

import json
import os
import re
import struct

import pytest
import traces
from conftest import ROOT, SHOP, events, peer, run, summary
from playwright.sync_api import expect, sync_playwright
from traces import call, heph_span
from viewer import CHROMIUM_ARGUMENTS, DAMAGED, TIMEOUT_MS, middle_of, reported, served, times_of

SERVER = ROOT / "examples/server"
YEAR = 365 * 86_400 * 10**9

both = pytest.mark.parametrize("opening", [served, reported], ids=["view", "report"])
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    chromium = peer("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=CHROMIUM_ARGUMENTS, chromium_sandbox=os.geteuid() != 0
        )
        yield browser
        browser.close()


def answer(command, *arguments):
    return json.loads(run(command, *arguments, "--format", "json").out)


def extent(span):
    return span["ts"], span["ts"] + span["dur"]


def crowded_log(path):
    """An XRay log of 300 threads, of which the last and least busy has a stack of 40 calls, the innermost empty."""
    busy = [call(1, action, 50) for _ in range(200) for action in (0, 1)]
    buffers = [traces.xray_buffer(busy, 10**6 + tid, tid=tid) for tid in range(1, 300)]
    functions = [2] * 37 + [3, 4, 5]
    deep = [call(function, 0, 10) for function in functions]
    deep += [call(function, 1, 0 if function == 5 else 10) for function in reversed(functions)]
    return traces.xray_log(path, [*buffers, traces.xray_buffer(deep, 10**6, tid=300)]).path


def lossy_trace(folder, losses):
    """A CTF trace that has lost so many events between each two of its packets."""
    context = f"packet.context := struct {{ {traces.CONTEXT} uint64_t events_discarded; }};"
    metadata = traces.TRACE % "" + f"stream {{ {traces.HEADER} {context} }};" + traces.EVENTS
    stream = b""
    lost = 0
    for number, loss in enumerate([0, *losses]):
        lost += loss
        time = 10**9 + number * 10**6
        body = struct.pack("<QBI", time, 16, number)
        bits = 8 * (32 + len(body))
        stream += struct.pack("<IIQQQ", bits, bits, time, time + 1000, lost) + body
    return traces.ctf(folder, metadata, stream).path


def test_clicks_find_the_slowest_request_and_its_cause(browser, tmp_path):
    [slowest] = answer("explain", SERVER, "--slowest", 1)
    wait = slowest["causes"][0]
    with served(browser, tmp_path, SERVER) as viewer:
        page = viewer.page
        page.locator("#span-table tr", has_text=slowest["name"]).locator(".maximum").click()
        assert times_of(viewer.drawn("highlight")) == extent(slowest)

        page.click("#tab-selection")
        expect(page.locator("#details")).to_contain_text(slowest["fields"]["path"])
        expect(page.locator("#causes")).to_contain_text(wait["causes"][0]["file"])
        expect(page.locator("#explanation")).to_contain_text(slowest["children"][0]["name"])
        heading, own, waker = viewer.drawn("tracks")[:3]
        assert heading["title"] == "Critical path"
        assert str(slowest["tid"]) in own["title"] and str(wait["tid"]) in waker["title"]
        assert {own["row"], waker["row"]} <= {step["row"] for step in viewer.drawn("steps")}

        [futex] = [
            piece
            for piece in viewer.drawn("pieces")
            if piece["row"] == own["row"] and piece["lane"] == 1 and piece["label"] == slowest["children"][0]["name"]
        ]
        viewer.click(futex["rect"])
        assert times_of(viewer.drawn("highlight")) == times_of(futex)
        page.click(f"#stack >> text={slowest['name']}")
        expect(page.locator(".headline h2")).to_have_text(slowest["name"])
        assert times_of(viewer.drawn("highlight")) == extent(slowest)

        viewer.press("Escape")
        assert viewer.drawn("highlight") is None and viewer.drawn("steps") == []
        assert "Critical path" not in [track["title"] for track in viewer.drawn("tracks")]


def test_clicks_reach_one_call_among_ten_million_records(browser, tmp_path):
    calls_in_a_buffer = 5_000
    usual = call(1, 0, 20) + call(1, 1, 80)
    start = 10**9
    period = 100 * calls_in_a_buffer
    buffers = [traces.xray_buffer([usual * calls_in_a_buffer], start + n * period) for n in range(1000)]
    rare = call(2, 0, 30) + call(2, 1, 70)
    buffers[617] = traces.xray_buffer([usual * 1234, rare, usual * (calls_in_a_buffer - 1235)], start + 617 * period)
    log = traces.xray_log(tmp_path / "log", buffers).path
    [wanted] = [row for row in answer("account", log) if row["count"] == 1]
    begin, end = extent(wanted["slowest"][0])
    assert end - begin == 70

    with served(browser, tmp_path, log) as viewer:
        expect(viewer.page.locator("#key-figures")).to_contain_text("10,000,000 events")
        for _ in range(8):
            pieces = [piece for piece in viewer.drawn("pieces") if piece["lane"] == 0]
            [piece] = [piece for piece in pieces if int(piece["begin"]) <= begin and end <= int(piece["end"])]
            if piece["count"] == 1:
                break
            assert piece["caption"] == f"{piece['count']:,} spans"
            # A click is only as exact as a pixel, so it may open the neighbour, whose window is then widened.
            viewer.click(piece["rect"])
            while not viewer.view()[0] < begin < end < viewer.view()[1]:
                viewer.page.click("#zoom-out")
        assert (piece["label"], times_of(piece)) == (wanted["name"], (begin, end))
        assert viewer.is_painted(piece["rect"])
        viewer.click(piece["rect"])
        expect(viewer.page.locator(".headline h2")).to_have_text(wanted["name"])
        assert times_of(viewer.drawn("highlight")) == (begin, end)


@both
@pytest.mark.parametrize("trace", ["server", "crowded"])
def test_every_maximum_leads_to_a_drawn_span(browser, tmp_path, opening, trace):
    path = SERVER if trace == "server" else crowded_log(tmp_path / "log")
    wanted = sorted((row["name"], row["max"]) for row in answer("account", path))
    with opening(browser, tmp_path, path) as viewer:
        page = viewer.page
        page.fill("#search", "no track has this name")
        assert viewer.rows() == []
        expect(page.locator(".maximum")).to_have_count(len(wanted))
        found = []
        for line in page.locator("#span-table tr:has(.maximum)").all():
            line.locator(".maximum").click()
            highlight = viewer.drawn("highlight")
            name = line.locator(".name").inner_text()
            assert highlight, name
            begin, end = times_of(highlight)
            assert highlight["rect"]["width"] >= (100 if end > begin else 3) and highlight["rect"]["height"] >= 5
            assert viewer.is_painted(highlight["rect"]), name
            found.append((name, end - begin))
        assert sorted(found) == wanted
        expect(page.locator("#search")).to_have_value("")


@both
def test_each_bar_of_a_histogram_leads_to_a_span_of_its_length(browser, tmp_path, opening):
    lengths = [10, 300, 9_000, 270_000]
    spans = [heph_span("job", n * 10**6, n * 10**6 + length, n) for n, length in enumerate(lengths)]
    with opening(browser, tmp_path, traces.heph_file(tmp_path / "t", spans).path) as viewer:
        bars = viewer.page.locator("#histogram button:enabled")
        expect(bars).to_have_count(len(lengths))
        for bar, length in zip(bars.all(), lengths, strict=True):
            bar.click()
            begin, end = times_of(viewer.drawn("highlight"))
            assert end - begin == length


@both
def test_every_loss_has_a_mark(browser, tmp_path, opening):
    losses = [*range(1, 300), 50_000]
    path = lossy_trace(tmp_path / "t", losses)
    assert summary("check", path)["lost_events"] == sum(losses)
    with opening(browser, tmp_path, path) as viewer:
        assert [mark["events"] for mark in viewer.drawn("marks")] == losses
        expect(viewer.page.locator("#key-figures")).to_contain_text(f"{sum(losses):,} events lost")

        # A trace without spans opens on its summary.
        viewer.page.click("#marks >> text=50,000 events lost")
        [mark] = [mark for mark in viewer.drawn("marks") if mark["events"] == 50_000]
        [row] = viewer.rows()
        on_row = mark["rect"] | {"y": row["rect"]["y"], "height": row["rect"]["height"]}
        assert mark["rect"]["width"] > 500 and viewer.is_painted(on_row)


def test_the_view_survives_a_reload(browser, tmp_path):
    with served(browser, tmp_path, crowded_log(tmp_path / "log")) as viewer:
        page = viewer.page
        page.select_option("#sort", "activity")
        page.fill("#search", "1")
        viewer.press("Enter", "p", "End", "ArrowUp", "ArrowRight", "Enter", "z", "m")
        page.click("#tab-events")
        page.fill("#where", "tid == 1")
        page.press("#where", "Enter")
        page.wait_for_url(re.compile("filter="))

        def state():
            controls = [page.input_value(control) for control in ("#search", "#sort", "#where")]
            texts = [page.inner_text(text) for text in ("#range-zoom", '#tabs [aria-selected="true"]')]
            return [viewer.drawn(part) for part in ("view", "tracks", "highlight")], controls, texts

        before = state()
        assert viewer.drawn("highlight") and viewer.drawn("tracks")[0]["title"] == "Pinned"
        page.reload()
        viewer.settle()
        assert state() == before

        page.evaluate("location.hash = 'begin=1000100&end=1000200&span=nonsense&top=x&pins=-,99999'")
        expect(page.locator("#shown")).to_have_text("100 ns shown")
        assert viewer.view() == (1_000_100, 1_000_200) and viewer.drawn("highlight") is None


def test_the_command_line_sets_the_first_view(browser, tmp_path):
    first = events(SHOP)[0]["ts"]
    begin, end = first + 10_000, first + 90_000
    with served(browser, tmp_path, SHOP, f"--begin={begin}ns", f"--end={end}ns") as viewer:
        assert viewer.view() == (begin, end)
        expect(viewer.page.locator("#range-zoom")).to_have_text("Range 80.0 µs")


@both
def test_the_keyboard_is_enough(browser, tmp_path, opening):
    records = [call(1, 0, 0), call(2, 0, 100), call(2, 1, 200), call(1, 1, 100), call(3, 0, 9_600), call(3, 1, 300)]
    log = traces.xray_log(tmp_path / "log", [traces.xray_buffer(records, 1000)]).path
    outer, inner, late = sorted(answer("account", log), key=lambda row: row["slowest"][0]["ts"])
    with opening(browser, tmp_path, log) as viewer:
        page = viewer.page
        viewer.tab_to("#timeline")
        whole = viewer.view()

        viewer.press("End", "ArrowRight", "Shift+ArrowDown", "Enter")
        expect(page.locator("#announcement")).to_contain_text(f"Selected {inner['name']}, 200 ns")
        viewer.press("z", "m")
        assert viewer.drawn("highlight")["rect"]["width"] > 500
        expect(page.locator("#range-zoom")).to_have_text("Range 200 ns")

        # The next span of the outer lane is far out of view.
        viewer.press("Shift+ArrowUp", "ArrowRight", "Enter")
        expect(page.locator("#announcement")).to_contain_text(f"Selected {late['name']}")
        assert times_of(viewer.drawn("highlight")) == extent(late["slowest"][0])

        viewer.press("f")
        assert viewer.rows()[0]["depth"] == 1
        viewer.press("f", "Escape", "Escape", "0")
        assert viewer.rows()[0]["depth"] == 2 and viewer.view() == whole
        viewer.press("w")
        begin, end = viewer.view()
        assert whole[0] < begin < end < whole[1]
        viewer.press("d")
        assert viewer.view()[0] > begin

        viewer.press("3")
        expect(page.locator("#flame")).to_be_visible()
        viewer.tab_to("#flame")
        viewer.press("ArrowDown")
        expect(page.locator("#announcement")).to_contain_text(f"{outer['name']}, 400 ns")
        viewer.press("Enter")
        expect(page.get_by_role("button", name="Show all", exact=True)).to_be_enabled()

        viewer.press("?")
        expect(page.locator("#help-dialog")).to_be_visible()


def test_the_pointer_zooms_pans_and_selects_a_range(browser, tmp_path):
    spans = [heph_span("early" if n < 50 else "late", 1000 * n, 1000 * n + 500, n) for n in range(100)]
    with served(browser, tmp_path, traces.heph_file(tmp_path / "t", spans).path) as viewer:
        page = viewer.page
        plot = viewer.drawn("plot")
        x, y = middle_of(plot)
        page.keyboard.down("Shift")
        viewer.drag((x + 50, y), (x + 300, y))
        page.keyboard.up("Shift")
        expect(page.locator("#span-table td.name")).to_have_text(["late"])
        page.click("#range-clear")
        expect(page.locator("#span-table td.name")).to_have_count(2)

        whole = viewer.view()
        page.mouse.move(x, y)
        page.mouse.wheel(0, -100)
        expect(page.locator("#shown")).not_to_have_text("99.5 µs shown")
        begin, end = viewer.view()
        assert begin - whole[0] == pytest.approx(whole[1] - end, rel=0.02)

        viewer.drag((x, y), (x - plot["width"] / 10, y))
        assert viewer.view()[0] - begin == pytest.approx((end - begin) / 10, rel=0.02)

        touch = page.context.new_cdp_session(page)
        for kind, reach in (("touchStart", 50), ("touchMove", 75), ("touchMove", 100)):
            fingers = [{"x": x - reach, "y": y, "id": 0}, {"x": x + reach, "y": y, "id": 1}]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        pinched = viewer.view()
        assert pinched[1] - pinched[0] == pytest.approx((end - begin) / 2, rel=0.02)


def test_next_and_previous_match(browser, tmp_path):
    where = 'name == "syscall_entry_fsync"'
    times = [event["ts"] for event in events(SERVER, "--where", where)]
    with served(browser, tmp_path, SERVER) as viewer:
        page = viewer.page
        viewer.show(times[0] - 2000, times[0] - 1000)
        page.click("#tab-events")
        page.fill("#where", "name ==")
        page.press("#where", "Enter")
        expect(page.locator("#events-error")).to_be_visible()

        page.fill("#where", where)
        page.press("#where", "Enter")
        expect(page.locator("#event-list tbody tr")).to_have_count(len(times))
        expect(page.locator("#events-error")).to_be_hidden()

        def go(button, time):
            page.click(button)
            expect(page.locator("#event-list .chosen .time")).to_have_text(f"{time // 10**9}.{time % 10**9:09}")
            begin, end = viewer.view()
            assert begin <= time <= end

        for time in times:
            go("#next-match", time)
        page.click("#next-match")
        expect(page.locator("#events-status")).to_have_text("No later match.")
        go("#previous-match", times[-2])

        viewer.show(times[-1] + 1000, times[-1] + 2000)
        expect(page.locator("#event-list tbody tr")).to_have_count(0)
        go("#previous-match", times[-1])


def test_the_event_list_grows_as_it_is_scrolled(browser, tmp_path):
    count = summary("check", SHOP)["events"]
    with served(browser, tmp_path, SHOP) as viewer:
        viewer.page.click("#tab-events")
        lines = viewer.page.locator("#event-list tbody tr")
        for shown in range(100, count, 100):
            expect(lines).to_have_count(shown)
            lines.last.scroll_into_view_if_needed()
        expect(lines).to_have_count(count)


def test_export_saves_the_window(browser, tmp_path):
    times = [event["ts"] for event in events(SHOP)]
    begin, end = times[50], times[120]
    with served(browser, tmp_path, SHOP) as viewer:
        page = viewer.page
        viewer.show(begin, end)
        page.click("#export")
        saved = []
        for choice in page.locator("#export-choices button").all():
            with page.expect_download() as download:
                choice.click()
            saved.append(tmp_path / download.value.suggested_filename)
            download.value.save_as(saved[-1])
            expect(page.locator("#export-status")).to_have_text(f"Saved as {saved[-1].name}")
        assert any(path.suffix == ".html" for path in saved) and all(path.stat().st_size > 0 for path in saved)

        page.route("**/api/export*", lambda route: route.fulfill(status=400, json={"error": "too <b>long</b>"}))
        choice.click()
        expect(page.locator("#export-status")).to_have_text("too <b>long</b>")


@both
def test_names_stay_text(browser, tmp_path, opening):
    evil = "</script><!--<img src=x onerror=alert(1)>"
    spans = [heph_span(evil if n % 3 else "b", 1000 * n, 1000 * n + 1 + n % 3 * 300, n) for n in range(300_000)]
    with opening(browser, tmp_path, traces.heph_file(tmp_path / "<img src=y>", spans).path) as viewer:
        page = viewer.page
        names = page.locator("#span-table td.name")
        expect(names).to_have_text([evil, "b"])
        page.click("th >> text=Sum")
        expect(names).to_have_text(["b", evil])
        page.fill("#name-filter", "IMG")
        expect(names).to_have_text([evil])

        page.click(".maximum")
        page.mouse.move(*middle_of(viewer.drawn("highlight")["rect"]))
        expect(page.locator("#tooltip")).to_be_visible()
        for tab in page.get_by_role("tab").all():
            tab.click()
            viewer.settle()
        expect(page.locator(".headline h2")).to_have_text(evil)
        assert page.locator("img").count() == 0


def test_a_report_gives_the_command_for_what_it_has_merged(browser, tmp_path):
    spans = [heph_span("ab"[n % 2], 1000 * n, 1000 * n + 700, n) for n in range(600_000)]
    with reported(browser, tmp_path, traces.heph_file(tmp_path / "t", spans).path) as viewer:
        page = viewer.page
        assert sum(piece["count"] for piece in viewer.drawn("pieces")) == len(spans)
        expect(page.locator("#coarse")).to_be_hidden()
        viewer.show(5_000_000, 5_100_000)
        expect(page.locator("#coarse code")).to_have_text(
            re.compile("^tracemill view .* --begin=5000000ns --end=5100000ns$")
        )
        page.click("#tab-summary")
        expect(page.locator("#limits li").first).to_be_visible()


@both
def test_inputs_years_apart(browser, tmp_path, opening):
    starts = [10**18, 10**18 + 12 * YEAR + 1]
    paths = [
        traces.heph_file(tmp_path / name, [heph_span(name, start, start + 7)]).path
        for name, start in zip(("old", "new"), starts, strict=True)
    ]
    with opening(browser, tmp_path, *paths) as viewer:
        expect(viewer.page.locator("#shown")).to_have_text("12.0 y shown")
        assert 3 <= len(viewer.drawn("ticks")) <= 20
        for name, start in zip(("old", "new"), starts, strict=True):
            viewer.page.locator("#span-table tr", has_text=name).locator(".maximum").click()
            [piece] = viewer.drawn("pieces")
            assert (piece["label"], times_of(piece)) == (name, (start, start + 7))
            assert piece["rect"] == viewer.drawn("highlight")["rect"]
            ticks = viewer.drawn("ticks")
            assert 3 <= len(set(ticks)) == len(ticks) <= 20 and max(map(len, ticks)) < 12


def test_a_report_of_a_selection_says_so(browser, tmp_path):
    with reported(browser, tmp_path, SERVER, "--begin", "+100ms") as viewer:
        expect(viewer.page.locator("#partial")).to_be_visible()
        expect(viewer.page.locator("#partial")).to_contain_text("--begin")
    with reported(browser, tmp_path, SERVER) as viewer:
        expect(viewer.page.locator("#partial")).to_be_hidden()


def test_a_report_of_a_time_range_has_that_range_and_its_losses(browser, tmp_path):
    path = lossy_trace(tmp_path / "t", [5, 0, 0, 70, 0, 0, 900])
    begin, end = 10**9 + 3_200_000, 10**9 + 3_800_000
    with reported(browser, tmp_path, path, f"--begin={begin}ns", f"--end={end}ns") as viewer:
        assert viewer.view() == (begin, end)
        assert [mark["events"] for mark in viewer.drawn("marks")] == [70]
        expect(viewer.page.locator("#key-figures")).to_contain_text("70 events lost")


def test_it_fits_600_pixels_in_both_themes(browser, tmp_path):
    with served(browser, tmp_path, SERVER) as viewer:
        page = viewer.page
        light = page.locator("#timeline").screenshot()
        page.click("#theme")
        viewer.settle()
        assert page.locator("#timeline").screenshot() != light

        page.set_viewport_size({"width": 600, "height": 800})
        for control in page.locator("#tools > *, #tabs > *, #collapse").all():
            expect(control).to_be_in_viewport(ratio=1)
        assert viewer.drawn("plot")["width"] > 400 and viewer.drawn("pieces")


def test_the_view_follows_the_index_until_it_is_moved(browser, tmp_path):
    with served(browser, tmp_path, SERVER) as viewer:
        page = viewer.page
        whole = page.evaluate("fetch('api/overview').then((response) => response.json())")
        begin = int(whole["begin"])
        status = {"revision": 0, "isIndexed": False, "progress": 0, "hasChanged": False, "failure": None}

        def grow(milliseconds):
            status.update(revision=milliseconds, progress=milliseconds / 200)
            expect(page.locator("#indexing")).to_have_text(f"Indexing, {milliseconds // 2}%")

        page.route("**/api/status", lambda route: route.fulfill(json=status))
        page.route(
            "**/api/overview",
            lambda route: route.fulfill(json=whole | {"end": str(begin + status["revision"] * 10**6)}),
        )
        page.reload()
        expect(page.locator("#view-spans")).to_contain_text("once the trace is indexed")
        grow(50)
        assert viewer.view() == (begin, begin + 50 * 10**6)
        page.click("#zoom-in")
        moved = viewer.view()
        grow(100)
        assert viewer.view() == moved

        status["failure"] = "the disk is full"
        expect(page.locator("#banner")).to_contain_text("the disk is full")
        expect(page.locator("#indexing")).to_be_hidden()


@both
def test_a_damaged_trace_shows_what_survives(browser, tmp_path, opening):
    sample = traces.make("ctf1", tmp_path)
    start, _ = sample.units[2]
    sample.data[start : start + 12] = bytes(12)
    checked = summary("check", sample.save().path, status=(DAMAGED,))
    with opening(browser, tmp_path, sample.path) as viewer:
        assert [mark["kind"] for mark in viewer.drawn("marks")] == ["damage"]
        assert sum(piece["count"] for piece in viewer.drawn("pieces")) == checked["events"]
        expect(viewer.page.locator("#key-figures")).to_contain_text("1 damaged place")


def test_the_page_opens_though_its_index_is_damaged(browser, tmp_path):
    with served(browser, tmp_path, SERVER) as viewer:
        rows = viewer.rows()
    [index] = (tmp_path / "cache").iterdir()
    sound = index.read_bytes()
    [head] = struct.unpack("Q", sound[-16:-8])
    index.write_bytes(bytes(head) + sound[head:])
    with served(browser, tmp_path, SERVER) as viewer:
        expect(viewer.page.locator(".maximum").first).to_be_visible()
        assert viewer.rows() == rows


def test_the_page_says_when_the_trace_changes(browser, tmp_path):
    path = traces.heph_file(tmp_path / "t", [heph_span("job", 0, 10)]).path
    with served(browser, tmp_path, path) as viewer:
        expect(viewer.page.locator("#banner")).to_be_hidden()
        traces.heph_file(path, [heph_span("job", 0, 20)])
        expect(viewer.page.locator("#banner")).to_contain_text("The trace has changed")


def test_the_page_says_when_the_server_ends(browser, tmp_path):
    with served(browser, tmp_path, SHOP) as viewer:
        expect(viewer.page.locator("#banner")).to_be_hidden()
        viewer.server.kill()
        expect(viewer.page.locator("#banner")).to_contain_text("The server has ended")
        assert viewer.drawn("pieces")
