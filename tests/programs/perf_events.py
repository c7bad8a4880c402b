"""For `perf script -s`: prints each event as JSON, with its integer fields."""

import ctypes
import json


def show(name, sample, fields):
    cpu, tid = (ctypes.c_int32(sample[key]).value for key in ("cpu", "tid"))
    print(
        json.dumps({"name": name, "ts": sample["time"], "cpu": cpu if cpu >= 0 else None, "tid": tid, "fields": fields})
    )


def trace_unhandled(_name, _context, fields, about):
    own = {name: value for name, value in fields.items() if isinstance(value, int) and not name.startswith("common_")}
    show(about["ev_name"], about["sample"], own)


def process_event(about):
    show(about["ev_name"], about["sample"], {name: about["sample"][name] for name in ("ip", "period")})
