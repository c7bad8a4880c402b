"""Threads, waits and ROS 2 through the command, SQL and Perfetto's importer, against the simulation's own truth."""

import json
import shutil
import sys
from collections import Counter

import make_kernel
import perfetto_importer
import pyarrow as pa
import pyarrow.parquet
import pytest
import tracemill
from conftest import ROOT, SHOP, events, peer, run

sys.path.insert(0, str(ROOT / "examples"))
import make_traces  # noqa: E402

SERVER = ROOT / "examples/server"
ROBOT = ROOT / "examples/robot"
STATES = ("running", "runnable", "blocked")
ERRORS = "select name, value from stats where severity in ('error', 'data_loss') and value > 0"


def answer(*arguments):
    return json.loads(run(*arguments, "--format", "json").out)


def rows(query, path, **options):
    return tracemill.sql(query, path, **options).fetchall()


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    return folder, make_traces.write(folder)


@pytest.fixture(scope="module")
def truth(generated):
    return generated[1]


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy")
    return folder, make_kernel.write(folder, 30_000)


def assert_explains(explained, span):
    assert f"{explained['thread']} {explained['tid']}" == span["thread"]
    assert {key: explained[key] for key in ("ts", "dur", *STATES)} == {key: span[key] for key in ("ts", "dur", *STATES)}

    def blamed(cause):
        return cause.get("interrupt") or f"{cause['thread']} {cause['tid']}"

    waits = [
        (cause["state"], cause["dur"], blamed(cause)) for cause in explained["causes"] if cause["state"] != "running"
    ]
    assert waits == [(wait["state"], wait["dur"], wait["cause"]) for wait in span["waits"]]


def test_the_examples_are_what_their_generator_writes(generated):
    folder = generated[0]
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert len(files) == 12
    assert all(path.read_bytes() == (ROOT / "examples" / path.relative_to(folder)).read_bytes() for path in files)


def test_the_planted_causes_of_slow_requests_are_found(truth):
    explained = answer("explain", SERVER)
    assert [span["fields"]["id"] for span in explained] == [7, 12, 17]
    for span in explained:
        assert_explains(span, truth["server"]["slow requests"][span["fields"]["id"]])

    lock = explained[0]["causes"][0]
    flusher = truth["server"]["flusher during the wait for its lock"]
    # The waker's causes end where it begins to wake, so they lack the last of its run.
    (waking, woken) = events(SERVER, "--event", "sched_wak*", "--where", f"fields.tid == 2141 && ts > {flusher['ts']}")[
        :2
    ]
    flusher = {**flusher, "running": flusher["running"] - (woken["ts"] - waking["ts"])}
    assert {cause["state"]: cause["dur"] for cause in lock["causes"]} == {state: flusher[state] for state in STATES}
    assert (lock["syscall"], lock["causes"][0]["file"]) == ("futex", "/var/lib/shop/journal")
    assert tracemill.open(SERVER).explain() == explained


@pytest.mark.parametrize(
    "page, trace, commands", [("slow-request", SERVER, ["explain"]), ("late-callback", ROBOT, ["explain", "ros"])]
)
def test_a_guide_shows_what_is_printed(page, trace, commands):
    printed = "".join(run(command, trace).out for command in commands)
    blocks = (ROOT / f"docs/{page}.md").read_text().split("```text\n")[1:]
    assert blocks and all(block.split("```")[0].strip() in printed for block in blocks)


def test_callbacks_and_topics_have_the_simulated_times(truth):
    robot = truth["robot"]
    found = answer("ros", ROBOT)
    for row, want in [(row, robot["callbacks"][row["node"]]) for row in found["callbacks"]] + [
        (row, robot["topics"][row["topic"]]) for row in found["topics"]
    ]:
        assert (row["count"], row["max"]) == (want["count"], want["max"])
        assert 0.99 * want["median_low"] <= row["median"] <= 1.01 * want["median_high"]
    assert (len(found["callbacks"]), len(found["topics"])) == (3, 2)

    sums = {node: callback["sum"] for node, callback in robot["callbacks"].items()}
    assert {row["group"]: row["sum"] for row in answer("account", ROBOT, "--kind=callback", "--group-by=node")} == sums
    assert dict(rows("select node, sum from callbacks", ROBOT)) == sums
    assert dict(rows("select topic, max from topics", ROBOT)) == {
        name: topic["max"] for name, topic in robot["topics"].items()
    }
    assert_explains(answer("explain", ROBOT)[0], robot["late callback"])


def test_the_tables_agree_with_the_simulation_and_each_other(busy):
    folder, truth = busy
    threads = {row["tid"]: row for row in answer("threads", folder)}
    still_running = {span["tid"]: span["open_for"] for span in answer("account", folder, "--open", "--kind=cpu")}
    ended = {tid: row["running"] - still_running.get(tid, 0) for tid, row in threads.items()}
    assert {tid: time for tid, time in ended.items() if time} == truth.cpu_time

    assert dict(rows("select tid, blocked from threads", folder)) == {
        tid: row["blocked"] for tid, row in threads.items()
    }
    sums = {
        (tid, state): time
        for tid, state, time in rows("select tid, state, sum(dur) from thread_states group by all", folder)
    }
    assert sums == {
        (tid, state): row[state] for tid, row in threads.items() for state in (*STATES, "unknown") if row[state]
    }
    wakeups = {
        tid: (count, worst)
        for tid, count, worst in rows("select tid, count(*), max(latency) from wakeups group by tid", folder)
    }
    assert wakeups == {tid: (row["wakeups"], row["latency_max"]) for tid, row in threads.items() if row["wakeups"]}
    slowest = rows(
        "select span_tid, sum(dur) from causes where depth = 0 group by span_tid, span_ts order by 2 desc", folder
    )
    assert slowest[0] == (truth.slowest.tid, truth.slowest.duration) and len(slowest) == 100


def test_show_tables_lists_those_that_the_trace_has_the_events_for():
    def listed(path):
        return {name for (name,) in rows("show tables", path)}

    of_kernels = {"threads", "thread_states", "wakeups", "causes"}
    assert listed(ROBOT) >= {"events", "spans", "counters", "callbacks", "topics", "sched_switch", *of_kernels}
    assert listed(SERVER) >= of_kernels and "topics" not in listed(SERVER)
    assert not listed(SHOP) & of_kernels
    with pytest.raises(tracemill.TraceError, match="lttng enable-event"):
        rows("select * from threads", SHOP)


def test_a_kernels_event_knows_its_thread_in_sql():
    query = "select thread.tid, thread.name, thread.process, count(*) from syscall_entry_fsync group by all"
    assert rows(query, SERVER) == [(2142, "flusher", "server", 3)]
    assert "thread" not in pa.table(tracemill.open(SERVER).table("syscall_entry_fsync")).column_names


def test_sql_finds_threads_and_tables_however_a_query_spells_them():
    assert rows("select distinct thread['tid'] from syscall_entry_fsync", SERVER) == [(2142,)]
    assert "thread" not in tracemill.sql("select * from syscall_entry_fsync -- thread.tid", SERVER).columns
    assert set(rows("from (show tables)", SERVER)) == set(rows("show tables;", SERVER))


def test_a_selection_picks_all_of_a_threads_states():
    query = "select tid, count(*), sum(dur) from thread_states {} group by tid"
    assert rows(query.format(""), SERVER, event="syscall_entry_fsync") == rows(query.format("where tid = 2142"), SERVER)


def test_perfetto_has_the_runs_of_a_time_range(busy, tmp_path):
    peer("chromium")
    window = [busy[0], "--begin", "+5ms", "--end", "+5.1ms"]
    run("convert", *window, "--to", "perfetto", "-o", tmp_path / "part")
    errors, runs = perfetto_importer.query(
        tmp_path / "part",
        ERRORS,
        "select tid, sum(dur) from sched join thread using (utid) where tid > 0 and name != '(unknown)' group by tid",
    )
    assert errors == []
    assert dict(runs) == {row["tid"]: row["running"] for row in answer("threads", *window) if row["running"]}


def test_a_counter_has_each_value_of_its_field(tmp_path):
    field = "shop:order_end.cents"
    values = [(event["ts"], event["fields"]["cents"]) for event in events(SHOP, "--event", "shop:order_end")]
    assert rows("select ts, value from counters", SHOP, counter=field) == values

    run("convert", SHOP, "--to", "parquet", "--counter", field, "-o", tmp_path / "tables")
    assert pyarrow.parquet.read_table(tmp_path / "tables/counters.parquet")["value"].to_pylist() == [
        cents for _, cents in values
    ]
    assert (
        "is no number"
        in run(
            "convert", SERVER, "--to=chrome", "--counter=app:request_begin.path", "-o", tmp_path / "a", status=[2]
        ).err
    )
    run("convert", SHOP, "--to", "ctf2", "--counter", field, "-o", tmp_path / "b", status=[2])


def test_perfetto_reads_the_export_and_has_our_states(busy, tmp_path):
    peer("chromium")
    folder, _ = busy
    export = tmp_path / "busy.pftrace"
    run("convert", folder, "--to", "perfetto", "--counter", "block_rq_issue.bytes", "-o", export)
    errors, states, names, flows, counted = perfetto_importer.query(
        export,
        ERRORS,
        "select tid, state, sum(iif(dur < 0, trace_end() - ts, dur))"
        " from thread_state join thread using (utid) where tid > 0 group by 1, 2",
        "select tid, thread.name, pid, process.name from thread join process using (upid) where tid > 0",
        "select count(*) from flow",
        "select count(*), sum(value) from counter join counter_track on track_id = counter_track.id"
        " where name = 'block_rq_issue.bytes'",
    )
    assert errors == []

    ours = answer("threads", folder)
    meanings = {"Running": "running", "R": "runnable", "R+": "runnable", "S": "blocked", "D": "blocked"}
    theirs = Counter()
    for tid, state, time in states:
        theirs[tid, meanings[state]] += time
    assert theirs == Counter({(row["tid"], state): row[state] for row in ours for state in STATES})
    assert {tuple(row) for row in names} >= {(row["tid"], row["name"], row["pid"], row["process"]) for row in ours}
    assert flows == [list(rows("select count(*) from wakeups where waker_tid is not null", folder)[0])]
    sizes = [event["fields"]["bytes"] for event in events(folder, "--event", "block_rq_issue")]
    assert counted == [[len(sizes), sum(sizes)]]


def test_a_trace_with_no_scheduler_says_what_to_record():
    assert "perf sched record" in run("threads", SHOP, status=[1]).err
    assert "lttng enable-event -k" in run("explain", SERVER / "ust").err
    assert "ros2:*" in run("ros", SERVER, status=[1]).err


@pytest.mark.parametrize("command", ["threads", "explain", "ros", "graph"])
def test_a_folder_with_a_new_commands_name_is_still_printed(command, tmp_path):
    shutil.copytree(SHOP, tmp_path / command)
    assert run(command, "--limit", "3", cwd=tmp_path).out == run(SHOP, "--limit", "3").out
    assert run(command, ROBOT, cwd=tmp_path).out == run(command, ROBOT).out
