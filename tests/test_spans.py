import json
import lzma
import re
import struct
import subprocess
import xml.dom.minidom
from collections import Counter, defaultdict

import pytest
import traces
from conftest import CORPUS, SHOP, events, peer, run
from traces import call, heph_span


def account(*arguments):
    rows = json.loads(run("account", *arguments, "--format", "json").out)
    return {row["name"]: (row["count"], row["sum"], row["self"]) for row in rows}


def log(path, *records):
    return traces.xray_log(path, [traces.xray_buffer(list(records), 1000)]).path


def test_xray_sums_equal_those_of_llvms_records(tmp_path):
    path, stack, want = traces.make("xray", tmp_path).path, [], defaultdict(Counter)
    text = subprocess.check_output([peer("llvm-xray-19"), "convert", "-f", "yaml", path], text=True)
    for function, kind, time in re.findall(r"func-id: (\d+),.*?kind: function-(\w+), tsc: (\d+)", text):
        if kind == "enter":
            stack.append(int(time))
        else:
            want[function].update(count=1, sum=int(time) - stack.pop())
    assert want and {k: v[:2] for k, v in account(path).items()} == {k: tuple(v.values()) for k, v in want.items()}


def sums(spans):
    totals = defaultdict(lambda: (0, 0))
    for name, duration in spans:
        totals[name] = (totals[name][0] + 1, totals[name][1] + duration)
    return totals


@pytest.mark.parametrize("case", sorted(CORPUS.glob("heph/*/")), ids=lambda case: case.name)
def test_sums_equal_those_of_the_corpus_events(case):
    file = next(case.glob("expected.jsonl*"))
    expected = [json.loads(line) for line in (lzma.open if file.suffix == ".xz" else open)(file, "rb")]
    got = {name: row[:2] for name, row in account(min(case.glob("trace*"))).items()}
    want = sums((event["name"], event["dur"]) for event in expected)
    assert want and got == want


@pytest.mark.parametrize(
    "prv", sorted(CORPUS.parent.glob("paraver/cases/*/thread.prv")), ids=lambda prv: prv.parent.name
)
def test_the_time_of_each_type_of_task_is_ovniemus(prv):
    task_types = ("11", "36", "51")
    labels = dict(re.findall(r"^(\d{4,}) +(.*)", prv.with_suffix(".pcf").read_text(), re.M))
    want, current = Counter(), {}
    for line in prv.read_text().splitlines()[1:]:
        row, time, kind, value = line.split(":")[4:]
        if kind in task_types:
            since, last = current.get((row, kind), (0, "0"))
            want[labels.get(last)] += int(time) - since
            current[row, kind] = int(time), value
    del want[None]
    assert {name: row[1] for name, row in account(prv.parent / "trace", "--kind", "task").items()} == want


def test_stacks_of_many_threads_add_up(tmp_path):
    def calls(*functions):
        return b"".join(call(f, 0, 1) + call(20, 0, 1) + call(20, 1, 1) + call(f, 1, 1) for f in functions)

    buffers = [traces.xray_buffer([calls(*range(tid, 9)) * 500], 1000, tid=tid) for tid in range(1, 5)]
    path = traces.xray_log(tmp_path / "log", buffers).path
    want = "".join(f"{f} {1000 * min(f, 4)}\n{f};20 {500 * min(f, 4)}\n" for f in range(1, 9))
    assert {run("stacks", path, "--threads", threads).out for threads in (1, 4)} == {want}


def test_a_timeline_has_the_arguments_that_say_something(tmp_path):
    argument = struct.pack("<BQ", 6 << 1 | 1, 42).ljust(16, b"\0")
    path = log(tmp_path / "log", call(1, 0, 1), call(2, 3, 1), argument, call(2, 2, 1), call(1, 1, 1))
    run("convert", path, "--to", "chrome", "-o", tmp_path / "out")
    slices = json.loads((tmp_path / "out").read_text())["traceEvents"][:4]
    entry, tail = {"function_id": 2, "args": [42]}, {"function_id": 2, "tail": True}
    assert [event.get("args") for event in slices] == [None, entry, tail, None]


def test_orphans_exceptions_and_tail_calls(tmp_path):
    halves = [(9, 1), (1, 0), (2, 0), (3, 0), (3, 2), (4, 0), (4, 1), (1, 1)]
    path = log(tmp_path / "log", *(call(function, action, 10) for function, action in halves))
    assert account(path) == {"1": (1, 60, 10), "2": (1, 50, 30), "3": (1, 10, 10), "4": (1, 10, 10)}
    done = run("account", path)
    assert "0 begins with no end and 1 end with no begin" in done.err and "2 (1 unwound)" in done.out
    assert run("stacks", path).out == "1 10\n1;2 30\n1;2;3 10\n1;2;4 10\n"


def test_the_spans_table_has_parents_kinds_and_both_ends_fields(tmp_path):
    import tracemill

    path = log(tmp_path / "log", call(1, 0, 1), call(2, 0, 10), call(1, 1, 10))
    query = "select id, parent, kind, unwound, (begin_fields->'function_id')::int, end_fields is null from spans"
    with pytest.warns(tracemill.TraceWarning, match="exception"):
        rows = tracemill.sql(query, path)
        assert rows.fetchall() == [(1, 0, "call", True, 2, True), (0, None, "call", False, 1, False)]
    assert tracemill.sql("select count(*) from spans", SHOP, kind="syscall").fetchall() == [(0,)]


def test_recursion_a_million_deep(tmp_path):
    path = log(tmp_path / "log", call(1, 0, 1) * 10**6, call(1, 1, 1) * 10**6)
    assert account(path)["1"] == (10**6, 10**12, 2 * 10**6 - 1)
    assert run("stacks", path).out.count("\n") == 1000
    run("report", path, "-o", tmp_path / "page.html")


def test_heph_nests_by_containment_and_names_stay_text(tmp_path):
    spans = [heph_span("a;b", 10, 30), heph_span("</script>", 0, 100), heph_span("overlap", 90, 120)]
    path = traces.heph_file(tmp_path / "t", spans).path
    assert run("stacks", path).out == "</script> 80\n</script>;a；b 20\noverlap 30\n"
    assert "&lt;/script&gt;" in xml.dom.minidom.parseString(run("stacks", path, "--format", "svg").out).toxml()


def test_ovni_tasks_pairs_and_states(tmp_path):
    one, task = b"\1\0\0\0", b"\5\0\0\0"
    steps = [("OHx", bytes(16)), ("VYc", one + b"gemm\0"), ("VTc", task + one), ("VTx", task + one)]
    steps += [("VAs", b""), ("VAS", b""), ("VTe", task + one), ("OHe", b"")]
    path = traces.ovni_thread(tmp_path, [(code, 10 * n, data) for n, (code, data) in enumerate(steps, 1)]).path
    assert account(path) == {"gemm": (1, 30, 20), "VAs nosv_submit": (1, 10, 10), "thread running": (1, 70, 70)}


def test_conventions_rules_groups_and_baselines(tmp_path):
    signs = {"shop:order_begin": -1, "shop:order_end": 1}
    total = sum(signs.get(event["name"], 0) * event["ts"] for event in events(SHOP))
    assert account(SHOP)["shop:order"][:2] == (24, total)
    rule = "shop:order_begin,shop:order_end,order"
    assert account(SHOP, "--span", rule)["shop:order_begin..shop:order_end"][:2] == (24, total)
    rows = json.loads(run("account", SHOP, "--group-by", "till", "--baseline", SHOP, "--format", "json").out)
    assert {row["group"]: row["baseline"]["count"] for row in rows if row["name"] == "shop:order"} == {
        "north": 12,
        "south": 12,
    }
    assert "--span 'a,b'" in run("account", traces.make("ctf1", tmp_path).path).err


@pytest.mark.parametrize("name", ["shop", "xray", "ovni", "heph"])
def test_timelines_are_balanced_on_every_track(name, tmp_path):
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

    path = SHOP if name == "shop" else traces.make(name, tmp_path).path
    spans = sum(count for count, _, _ in account(path).values())
    for form in ("perfetto", "chrome"):
        run("convert", path, "--to", form, "-o", tmp_path / form)
    packets, depths, begun = Trace.FromString((tmp_path / "perfetto").read_bytes()).packet, Counter(), 0
    names = {entry.iid for packet in packets for entry in packet.interned_data.event_names}
    for event in (packet.track_event for packet in sorted(packets, key=lambda packet: packet.timestamp)):
        step = {TrackEvent.TYPE_SLICE_BEGIN: 1, TrackEvent.TYPE_SLICE_END: -1}.get(event.type, 0)
        depths[event.track_uuid] += step
        begun += step == 1 and event.name_iid in names
        assert depths[event.track_uuid] >= 0
    assert begun == spans and not any(depths.values())
    assert set(depths) - {0} <= {packet.track_descriptor.uuid for packet in packets}
    phases = Counter(event["ph"] for event in json.loads((tmp_path / "chrome").read_text())["traceEvents"])
    assert phases["B"] == phases["E"] and phases["B"] + phases["X"] == spans
