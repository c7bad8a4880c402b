import csv
import io
import json
import math
import os
import subprocess
import sys
import warnings

import duckdb
import make_shapes
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet
import pytest
import tracemill
import traces
from conftest import CORPUS, ROOT, SHOP, events, peer, run

SOUND = [
    min(case.glob("trace*"))
    for case in sorted(CORPUS.glob("*/*/"))
    if case.is_dir() and not (case / "expected.error").exists() and not (case / "expected.damaged").exists()
]


def same(want, got, label=None):
    """Whether a table's value is what JSON Lines gives."""
    if isinstance(got, dict) and not (isinstance(want, dict) and set(map(str.lower, want)) & set(map(str.lower, got))):
        # A variant has a member for each option.
        return any(same(want, value, got.get(key + "_label")) for key, value in got.items())
    if isinstance(want, dict) and set(want) == {"value", "labels"}:
        got, label = (got["value"], got["label"]) if isinstance(got, dict) else (got, label)
        return (want["value"], "|".join(want["labels"]) or None) == (got, label or None)
    if isinstance(want, dict):
        return not want or (
            isinstance(got, dict) and all(same(v, got.get(k), got.get(k + "_label")) for k, v in want.items())
        )
    if isinstance(want, list):
        return isinstance(got, list) and len(want) == len(got) and all(map(same, want, got))
    if isinstance(got, float) and not math.isfinite(got):
        return want == json.dumps(got)
    return want == (got.hex() if isinstance(got, bytes) else got) or (isinstance(want, int) and str(want) == got)


every_source = pytest.mark.parametrize(
    "source", [*traces.MAKERS, SHOP, *SOUND], ids=lambda source: "/".join(str(source).split("/")[-3:-1]) or source
)


@every_source
def test_csv_equals_json_lines(source, tmp_path):
    path = traces.make(source, tmp_path).path if isinstance(source, str) else source
    csv.field_size_limit(1 << 30)
    rows = csv.DictReader(io.StringIO(run(path, "--format=csv").out), strict=True)
    for row, event in zip(rows, events(path), strict=True):
        for key in ("ts", "cycles", "context", "fields"):
            assert json.loads(row[key] or "null") == event.get(key)


@every_source
def test_tables_equal_json_lines(source, tmp_path):
    path = traces.make(source, tmp_path).path if isinstance(source, str) else source
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        rows = {name: iter(pa.table(table).to_pylist()) for name, table in tracemill.open(path).tables().items()}
    lines = events(path)
    for event in lines[:20_000]:
        row = next(rows[event["name"]])
        assert all(row[key] == event[key] for key in ("ts", "cycles", "stream", "host", "dur") if key in event)
        for scope in ("context", "fields"):
            for name, want in event.get(scope, {}).items():
                columns = [c for c in row if c in (name, f"{scope}_{name}") or c.rstrip("0123456789") == name + "_"]
                assert any(same(want, row[c], row.get(c + "_label") or row.get(name + "_label")) for c in columns), (
                    name,
                    want,
                    row,
                )
    run("convert", path, "--to", "parquet", "-o", tmp_path / "out")
    files = [file for file in (tmp_path / "out").iterdir() if file.stem not in ("spans", "counters")]
    assert sum(pyarrow.parquet.read_metadata(file).num_rows for file in files) == 2 * len(lines)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        check_parquet(tmp_path / "out", tracemill.open(path))


def check_parquet(folder, trace):
    """pyarrow, Polars and DuckDB each find in a file what they find in its table."""
    for file in sorted(folder.iterdir())[:12]:
        table = pa.table(trace.table(pyarrow.parquet.read_metadata(file).metadata[b"tracemill.table"].decode()))
        written = pyarrow.parquet.read_table(file)
        assert written.schema.types == table.schema.types and written.column_names == table.column_names
        # A NaN equals nothing, but its text does.
        assert written.equals(table) or repr(written.to_pylist()) == repr(table.to_pylist())
        assert polars.read_parquet(file).equals(polars.DataFrame(table))
        assert repr(duckdb.read_parquet(str(file)).fetchall()) == repr(duckdb.from_arrow(table).fetchall())


@pytest.mark.parametrize("classes", [3, 500])
def test_long_tables_keep_their_order_on_any_threads(classes, tmp_path, tmp_path_factory):
    make_shapes.write(tmp_path, 3, classes, 40, 150_000)
    lines = events(tmp_path)
    for threads in (1, 4):
        trace = tracemill.open(tmp_path, threads=threads)
        rows = {name: iter(pa.table(table).to_pylist()) for name, table in trace.tables().items()}
        got = [next(rows[event["name"]]) for event in lines]
        assert [(row["ts"], row["text"]) for row in got] == [(e["ts"], e["fields"]["text"]) for e in lines]
        assert not any(map(list, rows.values()))
        assert pa.table(trace.table("events"))["ts"].to_pylist() == [event["ts"] for event in lines]
    # Each batch has a dictionary of its own.
    named = tracemill.sql("select name, stream from events", tmp_path).fetchall()
    assert named == [(event["name"], event["stream"]) for event in lines]
    folder = tmp_path_factory.mktemp("parquet") / "tables"
    run("convert", tmp_path, "--to", "parquet", "-o", folder)
    check_parquet(folder, trace)


def test_events_frames_and_selection():
    want = [event for event in events(SHOP) if event["name"] == "shop:order_end" and event["fields"]["cents"] > 900]
    trace = tracemill.open(SHOP, where="cents > 900", event="shop:*", begin=want[0]["ts"])
    assert [(event.ts, event.tid, event["cents"]) for event in trace] == [
        (e["ts"], e["tid"], e["fields"]["cents"]) for e in want
    ]
    table = trace.table("shop:order_end")
    for frame in (polars.DataFrame(table), pandas.DataFrame.from_arrow(table), duckdb.from_arrow(table).df()):
        assert list(frame["ts"]) == [event["ts"] for event in want]


def test_refusals_are_exceptions_and_damage_a_warning(tmp_path):
    with pytest.raises(tracemill.TraceError, match="no trace found"):
        tracemill.open(tmp_path)
    with pytest.raises(tracemill.SelectionError, match="Did you mean `price`"):
        tracemill.open(SHOP).table("prize")
    sample = traces.make("heph", tmp_path)
    trace = tracemill.open(sample.save(sample.data[:-1]).path)
    with pytest.warns(tracemill.DamageWarning, match="ends inside"):
        assert len(pa.table(trace.table("events"))) == 19
    assert trace.damage[0]["offset"] == sample.ends[-2] and trace.lost_events == 0


def test_sql():
    joined = 'select count(*) from "shop:order_begin" join "shop:order_end" using ("order")'
    joined += ' where "order" in (select "order" from "shop:order_end")'
    assert tracemill.sql(joined, SHOP).fetchall() == [(24,)]
    query = "select name, count(*) as n from spans where name = 'price' group by name"
    command = [sys.executable, "-m", "tracemill", "sql", "--format", "csv", query, SHOP]
    assert subprocess.check_output(command, text=True) == "name,n\nprice,48\n"
    assert "pip install" in run("sql", query, SHOP, status=[1]).err


@pytest.mark.parametrize(
    ("query", "columns"),
    [
        ("select NAME, count(*) from events group by all", {"name"}),
        ("select count(*) from events", set()),
        (
            "select e.tid, stream.upper() from events e where cpu is null order by ts",
            {"e", "tid", "stream", "cpu", "ts"},
        ),
        ("select count(*) from events a join events b using (ts)", {"ts"}),
        ("with few as (select dur from spans) select max(dur) from few", {"dur"}),
        ("select fields ->> 'order' from events", {"fields"}),
        ("from events", None),
        ("select columns('^p') from events", None),
        ("select #3 from events", None),
        ("select e from events e", None),
        ("select to_json(events) from events", None),
        ("select e.to_json() from events e", None),
        ("select count(*) from events natural join spans", None),
        ("select b from events t(a, b)", None),
        ("select name from query_table('events')", None),
        ("select instant from events pivot (count(*) for kind in ('instant'))", None),
        ("describe events", None),
        ("summarize select cycles from events", None),
    ],
)
def test_sql_reads_the_columns_that_a_query_can_see(query, columns):
    reach = tracemill._columns.reach_of(duckdb.connect(), query)
    assert (reach and reach.words) == columns
    whole = duckdb.connect()
    for name in ("events", "spans"):
        whole.register(name, pa.table(tracemill.open(SHOP).table(name)))
    got, want = tracemill.sql(query, SHOP), whole.sql(query)
    assert ("tracemill_narrowed" in got.sql_query()) == (columns is not None)
    assert (got.columns, got.types) == (want.columns, want.types)
    assert sorted(map(repr, got.fetchall())) == sorted(map(repr, want.fetchall()))


def test_the_catalog_and_later_queries_see_whole_tables():
    known = tracemill.open(SHOP).table("shop:order_end").column_names
    listing = "select column_name from information_schema.columns where table_name = 'shop:order_end'"
    assert [name for (name,) in tracemill.sql(listing, SHOP).fetchall()] == known
    cents = tracemill.sql('select cents from "shop:order_end"', SHOP)
    assert cents.query("earlier", 'select * from "shop:order_end"').columns == known
    # Neither of these can be joined with another `with` clause.
    for start in ("with events as", "/* first */ with events as"):
        assert tracemill.sql(f"{start} (select 7 as ts) select ts from events", SHOP).fetchall() == [(7,)]


def test_columns_come_as_asked_and_a_wrong_one_is_told_the_right():
    table = pa.table(tracemill.open(SHOP).table("shop:order_end", columns=["cents", "ts"]))
    orders = [event for event in events(SHOP) if event["name"] == "shop:order_end"]
    assert table.to_pylist() == [{"cents": event["fields"]["cents"], "ts": event["ts"]} for event in orders]
    assert table.column_names == ["cents", "ts"]
    with pytest.raises(tracemill.SelectionError, match="Did you mean `cents`"):
        tracemill.open(SHOP).table("shop:order_end", columns="cent")
    with pytest.raises(duckdb.BinderException, match='"cents"'):
        tracemill.sql('select cent from "shop:order_end"', SHOP)


@pytest.mark.parametrize("form", ["table", "csv", "jsonl"])
def test_sql_prints_no_control_characters_or_formulas(form, tmp_path):
    path = tmp_path / "cut\x1b[2J"
    traces.heph_file(path, [traces.heph_span("=1+1\x1b[31m\x9b", n, n + 1, n) for n in range(3)])
    path.write_bytes(path.read_bytes()[:-1])
    queries = {
        'select name, [name] as names, name as "@\x07" from events': 3,
        "select name::int from events": 1,
        "select * from missing": 2,
    }
    for query, status in queries.items():
        done = subprocess.run(
            [sys.executable, "-m", "tracemill", "sql", "--format", form, query, path], capture_output=True, text=True
        )
        text = done.stdout + done.stderr
        assert done.returncode == status and "Traceback" not in text and text.replace("\n", "").isprintable(), text
        if form == "csv" and status == 3:
            assert done.stdout.startswith("name,names,'@\\x07\n'=1+1\\x1b[31m\\x9b,")


def test_the_ros2_example_finds_the_slowest_callback(tmp_path):
    kinds = ["rclcpp_callback_register", "callback_start", "callback_end"]
    fields = "fields := struct { uint8_t callback; string symbol; };"
    declared = "".join(f'event {{ name = "ros2:{kind}"; id = {id}; {fields} }};' for id, kind in enumerate(kinds))
    steps = [(1, 0, b"on_timer"), (10**6, 1, b""), (4 * 10**6, 2, b"")]
    stream = b"".join(time.to_bytes(8, "little") + bytes([id, 9]) + text + b"\0" for time, id, text in steps)
    path = traces.ctf(tmp_path / "t", traces.TRACE % "" + f"stream {{ {traces.HEADER} }};" + declared, stream).path
    text = subprocess.check_output(
        [sys.executable, ROOT / "examples/ros2_callbacks.py", path, tmp_path / "p.png"], text=True
    )
    assert text.split() == "3.000 ms at most, 1 calls 'on_timer'".split() and (tmp_path / "p.png").exists()


def test_spark_gives_duckdbs_answer_on_two_executors(tmp_path, monkeypatch):
    from pyspark.sql import SparkSession
    from tracemill.spark import register

    peer("java")
    make_shapes.write(tmp_path / "t", 1, 3, 16, 200_000)
    home = os.path.dirname(sys.modules["pyspark"].__file__)
    for name, value in {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_HOME": home,
        "SPARK_SCALA_VERSION": "2.13",
    }.items():
        monkeypatch.setenv(name, value)
    settings = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.sql.shuffle.partitions": "2"}
    settings |= {"spark.scheduler.minRegisteredResourcesRatio": "1", "spark.cores.max": "2"}
    with SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate() as spark:
        register(spark)
        middle = 1_700_000_000_200_000_000
        for table, query in [
            ("e1", "select cpu, count(*), sum(size) from e1 group by cpu"),
            ("events", f"select name, count(*), min(ts) from events where ts > {middle} and name = 'e2' group by name"),
        ]:
            frame = spark.read.format("tracemill").options(table=table, split_bytes=1 << 20).load(str(tmp_path / "t"))
            assert frame.rdd.getNumPartitions() > 2
            frame.createOrReplaceTempView(table)
            whole = f"select count(*) from {table}"
            # The filter of one query must not narrow the DataFrame for the next.
            for asked in (query, whole):
                assert list(map(tuple, spark.sql(asked).collect())) == tracemill.sql(asked, tmp_path / "t").fetchall()
        run("convert", tmp_path / "t", "--to", "parquet", "-o", tmp_path / "tables")
        spark.read.parquet(str(tmp_path / "tables/events.parquet")).createOrReplaceTempView("events")
        asked = "select name, min(ts), max(cycles), max(fields), count(tid) from events group by name order by name"
        assert list(map(tuple, spark.sql(asked).collect())) == tracemill.sql(asked, tmp_path / "t").fetchall()
        assert spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3
