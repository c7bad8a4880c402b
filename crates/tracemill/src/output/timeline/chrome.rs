//! Chrome's trace event format: JSON with times in microseconds, here to three decimals.

use serde_json::json;
use tracemill_core::{Event, Nanos, Omissions, PerClass, Scope};

use super::{Encoding, Numbers, Row, Slice};
use crate::analysis::spans::builder::{NameId, Scene};
use crate::output::print::json;
use crate::output::print::out::{Literal, Out, Put};
use crate::output::print::template::{Builder, Template};

/// Viewers read times as 64-bit floats, which past this many nanoseconds no longer hold each one.
const EXACT_NANOS: Nanos = 1 << 50;

#[derive(Default)]
pub struct Chrome {
    /// What is taken off all times; `None` until the first event.
    origin: Option<Nanos>,
    numbers: Numbers,
    /// By track and row: the text from the end of the phase to the time.
    rows: Vec<Vec<Option<Literal>>>,
    names: Vec<Option<Literal>>,
    arguments: PerClass<Template>,
    early: u64,
}

impl Chrome {
    #[inline(always)]
    fn start(&mut self, out: &mut Out, time: Nanos) -> u64 {
        match self.origin {
            Some(_) => out.text(b",\n"),
            None => out.bytes(b"{\"traceEvents\":[\n"),
        }
        let origin = *self.origin.get_or_insert_with(|| {
            if (0..EXACT_NANOS).contains(&time) { 0 } else { (time.div_euclid(1_000_000_000) - 1) * 1_000_000_000 }
        });
        self.early += u64::from(time < origin);
        (time - origin).max(0) as u64
    }

    #[cold]
    fn add_row(&mut self, scene: &Scene, row: Row) -> &Literal {
        let (pid, tid) = self.numbers.add(scene, row);
        self.rows.resize(self.rows.len().max(row.track as usize + 1), Vec::new());
        let rows = &mut self.rows[row.track as usize];
        rows.resize(rows.len().max(row.index as usize + 1), None);
        rows[row.index as usize].insert(Literal::new(format!("\",\"pid\":{pid},\"tid\":{tid},\"ts\":")))
    }

    #[inline(always)]
    fn name(&mut self, out: &mut Out, scene: &Scene, name: NameId) {
        if let Some(Some(text)) = self.names.get(name as usize) {
            return out.literal(text);
        }
        let start = out.len();
        out.bytes(b",\"name\":");
        out.json_string(scene.names.text(name).as_bytes());
        if name < 1 << 16 {
            self.names.resize(self.names.len().max(name as usize + 1), None);
            self.names[name as usize] = Some(Literal::new(&out.as_bytes()[start..]));
        }
    }

    #[inline(always)]
    fn arguments(&mut self, out: &mut Out, event: Event<'_>) {
        let template = self.arguments.get(event, |class| {
            Builder::build(|text| {
                if !class.layout.members(Scope::Payload).is_empty() {
                    json::fields(text.text(",\"args\":"), class);
                }
            })
        });
        template.write(out, event);
    }
}

impl Encoding for Chrome {
    #[inline(always)]
    fn slice(&mut self, out: &mut Out, scene: &Scene, row: Row, time: Nanos, slice: Slice<'_>) {
        let time = self.start(out, time);
        let (phase, name, event) = match slice {
            Slice::Begin(name, event) => (b'B', Some(name), event),
            Slice::End(event) => (b'E', None, event),
            Slice::Unended => (b'E', None, None),
            Slice::Whole(name, _, event) => (b'X', Some(name), Some(event)),
            Slice::Moment(name, event) => (b'i', Some(name), Some(event)),
        };
        let place = match self.rows.get(row.track as usize).and_then(|rows| rows.get(row.index as usize)) {
            Some(Some(place)) => place,
            _ => self.add_row(scene, row),
        };
        out.with_pen(
            #[inline(always)]
            |pen| {
                pen.text(b"{\"ph\":\"");
                pen.byte(phase);
                pen.short_literal(place);
                pen.micros(time);
            },
        );
        match slice {
            Slice::Whole(_, duration, _) => {
                out.text(b",\"dur\":");
                out.micros(duration);
            }
            Slice::Moment(..) => out.text(b",\"s\":\"t\""),
            Slice::Unended => out.text(b",\"args\":{\"unmatched\":true}"),
            _ => {}
        }
        if let Some(name) = name {
            self.name(out, scene, name);
        }
        if let Some(event) = event {
            self.arguments(out, event);
        }
        out.byte(b'}');
    }

    fn gap(&mut self, out: &mut Out, time: Nanos, text: &str) {
        let time = self.start(out, time);
        out.bytes(b"{\"ph\":\"i\",\"s\":\"g\",\"pid\":0,\"tid\":0,\"cat\":\"loss\",\"ts\":");
        out.micros(time);
        out.display(format_args!(",\"name\":{}}}", json!(text)));
    }

    fn finish(&mut self, out: &mut Out, scene: &Scene, omissions: &mut Omissions) {
        omissions.add("times before the first event's, drawn at the start", self.early);
        let mut named = foldhash::HashSet::default();
        for (row, pid, tid) in std::mem::take(&mut self.numbers.rows) {
            let track = &scene.tracks.all[row.track as usize];
            let process =
                named.insert(pid).then(|| ("process_name", &scene.tracks.processes[track.process as usize].name));
            for (what, name) in process.into_iter().chain([("thread_name", &track.name)]) {
                out.display(format_args!(
                    ",\n{}",
                    json!({"ph": "M", "pid": pid, "tid": tid, "name": what, "args": {"name": name}})
                ));
            }
        }
        out.bytes(if self.origin.is_some() { b"\n" } else { b"{\"traceEvents\":[" });
        out.display(format_args!(
            "],\"displayTimeUnit\":\"ns\",\"otherData\":{{\"origin_ns\":\"{}\"}}}}\n",
            self.origin.unwrap_or(0)
        ));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;
    use tracemill_heph::packet::put_event;

    use crate::{ConvertOptions, Target, Trace};

    #[test]
    fn no_process_or_thread_has_the_id_zero() {
        let folder = tempfile::tempdir().unwrap();
        let mut bytes = Vec::new();
        for (pid, tid) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            put_event(&mut bytes, (pid, 0, tid), (1000 + tid, 5000 + tid), b"span", |_| {});
        }
        let input = folder.path().join("trace");
        let output = folder.path().join("trace.json");
        std::fs::write(&input, bytes).unwrap();
        Trace::open(input).unwrap().convert(&output, &ConvertOptions::new(Target::Chrome)).unwrap();

        let written: Value = serde_json::from_slice(&std::fs::read(output).unwrap()).unwrap();
        let events = written["traceEvents"].as_array().unwrap();
        let ids = |event: &Value| (event["pid"].as_u64().unwrap(), event["tid"].as_u64().unwrap());
        let rows: BTreeSet<_> = events.iter().filter(|event| event["ph"] == "X").map(ids).collect();
        assert_eq!(rows.len(), 4);
        assert!(rows.contains(&(1, 1)) && rows.iter().all(|&(pid, tid)| pid != 0 && tid != 0));
        assert_eq!(events.iter().filter(|event| event["args"]["name"] == "thread 0").count(), 2);
    }
}
