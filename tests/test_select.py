"""The options that select events and move their times, in the command, in `sql` and in Python."""

import json
import re
import subprocess
import sys

import make_shapes
import pytest
import tracemill
from conftest import SHOP, events, run


def sql(*arguments):
    command = [sys.executable, "-m", "tracemill", "sql", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_duration_counts_from_the_beginning():
    every = events(SHOP)
    begin, end = every[5]["ts"], every[9]["ts"]
    assert events(SHOP, "-b", f"{begin}ns", "--duration", f"{end - begin}ns") == every[5:10]
    assert events(SHOP, "--duration", f"{end - every[0]['ts']}ns") == every[:10]
    assert "--duration 1ns" in run(SHOP, "-b", f"{begin}ns", "-e", "+1ns", status=(2,)).err


def test_excluded_names_are_left_out():
    every = events(SHOP)
    kept = [event for event in every if not event["name"].endswith("_end")]
    assert 0 < len(kept) < len(every)
    assert events(SHOP, "--exclude", "*_end") == kept
    assert [event.ts for event in tracemill.open(SHOP, exclude="*_end")] == [event["ts"] for event in kept]
    assert "shop:order_end" not in run("info", SHOP, "--exclude", "*_end").out
    assert "Did you mean `shop:order_end`" in run(SHOP, "--exclude", "shop:order_edn", status=(2,)).err


@pytest.mark.parametrize(
    "options",
    [
        ["--shift", f"{SHOP}=-1.5s", "--shift", f"{SHOP}=20ms"],
        ["--clock-offset", "-2", "--clock-offset-ns", "7", "--clock-force-correlate"],
        ["--exclude", "*_end"],
        ["-b", "+100us", "--duration", "500us"],
    ],
)
def test_sql_selects_as_print_does(options):
    times = [event["ts"] for event in events(SHOP, *options)]
    assert times and times != [event["ts"] for event in events(SHOP)]
    rows = sql("select ts from events order by ts", SHOP, "--format=jsonl", *options)
    assert [json.loads(row)["ts"] for row in rows.splitlines()] == times


def test_sql_takes_the_streams_intersection(tmp_path):
    trace = tmp_path / "trace"
    make_shapes.write(trace, streams=4, classes=2, longest=4, events=1000)
    count = len(events(trace, "--stream-intersection"))
    assert 0 < count < len(events(trace))
    assert sql("select count(*) as n from events", trace, "--stream-intersection", "--format=csv") == f"n\n{count}\n"


def test_sql_has_every_option_for_reading():
    def options(usage):
        return set(re.findall(r"--[a-z-]+", usage))

    assert options(run("check", "-h").out) - options(sql("-h")) == {"--json", "--baud"}


def test_info_counts_many_classes_unless_they_are_asked_for(tmp_path):
    make_shapes.write(tmp_path / "trace", streams=1, classes=100, longest=4, events=10)
    brief = run("info", tmp_path).out
    assert "event classes (100)" in brief and "88  others" in brief and len(brief.splitlines()) < 25
    assert len(re.findall(r"e\d+ \{", run("info", tmp_path, "--event", "*").out)) == 100


def test_tables_become_data_frames():
    wanted = [event["ts"] for event in events(SHOP, "--event", "shop:order_end")]
    table = tracemill.open(SHOP).table("shop:order_end")
    assert sorted(table.to_polars()["ts"]) == sorted(table.to_pandas()["ts"]) == wanted
    assert str(table.to_pandas()["ts"].dtype) == "int64[pyarrow]"
