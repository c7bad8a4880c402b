//! Chrome's trace event format: JSON with times in microseconds, here to three decimals.

use serde_json::json;
use tracemill_core::{Event, Nanos, Omissions, PerClass, Scope};

use super::encoding::{Encoding, Numbers, Row, Slice};
use crate::analysis::dense::grown;
use crate::analysis::names::NameId;
use crate::analysis::scene::Scene;
use crate::analysis::system::ProcessId;
use crate::output::print::json;
use crate::output::print::out::{Literal, Out, Put};
use crate::output::print::template::{Builder, Template};

/// Viewers read times as 64-bit floats, which past this many nanoseconds no longer hold each one.
const EXACT_NANOS: Nanos = 1 << 50;

#[derive(Default)]
pub struct Chrome {
    /// What is taken off all times; `None` until the first event.
    origin: Option<Nanos>,
    has_begun: bool,
    numbers: Numbers,
    /// In the order in which they were met.
    numbered: Vec<NumberedRow>,
    /// By track and row: the text from the end of the phase to the time.
    rows: Vec<Vec<Option<Literal>>>,
    names: Vec<Option<Name>>,
    /// The members of a class's payload, if it has any.
    arguments: PerClass<Option<Template>>,
    early: u64,
}

/// The texts of a name.
#[derive(Clone)]
struct Name {
    own: Literal,
    /// The start of the arguments, with the source, if the name has one.
    source: Option<Literal>,
}

struct NumberedRow {
    row: Row,
    /// As far as it was known when the row was met.
    process: ProcessId,
    pid: u32,
    tid: u32,
}

impl Chrome {
    #[inline(always)]
    fn start(&mut self, out: &mut Out, time: Nanos) -> u64 {
        if std::mem::replace(&mut self.has_begun, true) {
            out.text(b",\n");
        } else {
            out.bytes(b"{\"traceEvents\":[\n");
            self.start_at(time);
        }
        let origin = self.origin.unwrap_or(0);
        self.early += u64::from(time < origin);
        (time - origin).max(0) as u64
    }

    #[cold]
    fn add_row(&mut self, scene: &Scene, row: Row) -> &Literal {
        let process = scene.process_of(row.track);
        let pid = self.numbers.pid(scene, process);
        let tid = self.numbers.new_tid(scene, pid, row.thread(scene));
        self.numbered.push(NumberedRow { row, process, pid, tid });
        self.rows.resize(self.rows.len().max(row.track.index() + 1), Vec::new());
        let rows = &mut self.rows[row.track.index()];
        rows.resize(rows.len().max(row.index as usize + 1), None);
        rows[row.index as usize].insert(Literal::new(format!("\",\"pid\":{pid},\"tid\":{tid},\"ts\":")))
    }

    /// Gives whether it has begun the arguments.
    #[inline(always)]
    fn name(&mut self, out: &mut Out, scene: &Scene, id: NameId, is_span: bool) -> bool {
        if let Some(Some(name)) = self.names.get(id.index()) {
            return name.write(out, is_span);
        }
        self.new_name(out, scene, id, is_span)
    }

    #[inline(never)]
    fn new_name(&mut self, out: &mut Out, scene: &Scene, id: NameId, is_span: bool) -> bool {
        let member = |start: &str, text: &str| {
            let mut member = Out::default();
            member.bytes(start.as_bytes());
            member.json_string(text.as_bytes());
            Literal::new(member.as_bytes())
        };
        let source = scene.names().source(id).map(|source| member(",\"args\":{\"source\":", source));
        let name = Name { own: member(",\"name\":", scene.names().text(id)), source };
        let has_arguments = name.write(out, is_span);
        if id.0 < 1 << 16 {
            *grown(&mut self.names, id.index()) = Some(name);
        }
        has_arguments
    }

    /// Gives whether it wrote any.
    #[inline(always)]
    fn arguments(&mut self, out: &mut Out, event: Event<'_>, have_begun: bool) -> bool {
        let template = self.arguments.get(event, |class| {
            let has_members = !class.layout.members(Scope::Payload).is_empty();
            has_members.then(|| Builder::build(|text| json::readable_members(text, class)))
        });
        let Some(template) = template else { return false };
        if have_begun {
            out.text(b",")
        } else {
            out.text(b",\"args\":{")
        }
        template.write(out, event);
        true
    }
}

impl Name {
    #[inline(always)]
    fn write(&self, out: &mut Out, is_span: bool) -> bool {
        out.literal(&self.own);
        let Some(source) = self.source.as_ref().filter(|_| is_span) else { return false };
        out.literal(source);
        true
    }
}

impl Encoding for Chrome {
    fn start_at(&mut self, time: Nanos) {
        let second_before = (time.div_euclid(1_000_000_000) - 1) * 1_000_000_000;
        self.origin.get_or_insert(if (0..EXACT_NANOS).contains(&time) { 0 } else { second_before });
    }

    #[inline(always)]
    fn slice(&mut self, out: &mut Out, scene: &Scene, row: Row, time: Nanos, slice: Slice<'_>) {
        let time = self.start(out, time);
        let (phase, name, event) = match slice {
            Slice::Begin(name, event) => (b'B', Some(name), event),
            Slice::End(event) => (b'E', None, event),
            Slice::Marked(_) => (b'E', None, None),
            Slice::Whole { name, event, .. } => (b'X', Some(name), event),
            Slice::Counter(name, _) => (b'C', Some(name), None),
            Slice::Flow { name, .. } => (b'X', Some(name), None),
            Slice::Moment(name, event) => (b'i', Some(name), Some(event)),
        };
        let place = match self.rows.get(row.track.index()).and_then(|rows| rows.get(row.index as usize)) {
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
            Slice::Whole { duration, .. } => {
                out.text(b",\"dur\":");
                out.micros(duration);
            }
            Slice::Moment(..) => out.text(b",\"s\":\"t\""),
            Slice::Marked(mark) => out.display(format_args!(",\"args\":{{\"{mark}\":true}}")),
            Slice::Counter(_, value) => {
                out.display(format_args!(",\"id\":{},\"args\":{}", row.track.0, json!({"value": value})))
            }
            Slice::Flow { id, is_start, .. } => {
                let side = if is_start { "flow_out" } else { "flow_in" };
                out.display(format_args!(",\"dur\":0,\"bind_id\":\"{id:#x}\",\"{side}\":true"));
            }
            _ => {}
        }
        let is_span = matches!(slice, Slice::Begin(..) | Slice::Whole { .. });
        let mut has_arguments = name.is_some_and(|name| self.name(out, scene, name, is_span));
        if let Some(event) = event {
            has_arguments |= self.arguments(out, event, has_arguments);
        }
        out.put(b"}", has_arguments.into());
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
        for NumberedRow { row, process, pid, tid } in std::mem::take(&mut self.numbered) {
            let process = named.insert(pid).then(|| ("process_name", scene.threads().process_title(process).into()));
            for (what, name) in process.into_iter().chain([("thread_name", scene.track_name(row.track))]) {
                out.display(format_args!(
                    ",\n{}",
                    json!({"ph": "M", "pid": pid, "tid": tid, "name": what, "args": {"name": name}})
                ));
            }
        }
        out.bytes(if self.has_begun { b"\n" } else { b"{\"traceEvents\":[" });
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
