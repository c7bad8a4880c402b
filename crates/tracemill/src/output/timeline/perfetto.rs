//! Perfetto's protobuf format: track events on one packet sequence, with interned names.

use foldhash::HashMap;
use prost::encoding::{WireType, double, encode_key, encode_varint, fixed64};
use tracemill_core::{Event, Nanos, Omissions, Value};

use super::encoding::{Encoding, NumberedRow, Numbers, Row, Slice};
use crate::analysis::names::NameId;
use crate::analysis::scene::Scene;
use crate::output::print::out::Out;

/// Field numbers, as Perfetto's `.proto` files give them.
mod trace {
    pub const PACKET: u32 = 1;
}
mod packet {
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED: u32 = 12;
    pub const FLAGS: u32 = 13;
    pub const TRACK: u32 = 60;
}
mod track {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT: u32 = 5;
    pub const COUNTER: u32 = 8;
    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const THREAD_NAME: u32 = 5;
    pub const PROCESS_NAME: u32 = 6;
}
mod event {
    pub const ANNOTATION: u32 = 4;
    pub const TYPE: u32 = 9;
    pub const NAME_ID: u32 = 10;
    pub const TRACK: u32 = 11;
    pub const NAME: u32 = 23;
    pub const VALUE: u32 = 44;
    pub const FLOW: u32 = 47;
    pub const ENDING_FLOW: u32 = 48;
    pub const BEGIN: u64 = 1;
    pub const END: u64 = 2;
    pub const INSTANT: u64 = 3;
    pub const COUNTER: u64 = 4;
}
mod annotation {
    pub const NAME_ID: u32 = 1;
    pub const BOOL: u32 = 2;
    pub const UNSIGNED: u32 = 3;
    pub const SIGNED: u32 = 4;
    pub const DOUBLE: u32 = 5;
    pub const STRING: u32 = 6;
    pub const MEMBER: u32 = 11;
    pub const ELEMENT: u32 = 12;
}
mod interned {
    pub const EVENT_NAME: u32 = 2;
    pub const ANNOTATION_NAME: u32 = 3;
}

/// The sequence flags that say that interned names start here, and that a packet uses them.
const STATE_CLEARED: u64 = 1;
const NEEDS_STATE: u64 = 2;
/// The track of loss and damage. Processes' ids follow it, then rows', and then counters'.
const GAPS: u64 = 1;
const FIRST_ROW: u64 = 1 << 33;
const FIRST_COUNTER: u64 = 1 << 34;
/// Parsers refuse messages that nest much deeper.
const MAX_NESTING: usize = 32;

#[derive(Default)]
pub struct Perfetto {
    has_begun: bool,
    has_gaps: bool,
    numbers: Numbers,
    rows: HashMap<Row, u64>,
    /// By the track of its row, and its name.
    counters: HashMap<(u64, NameId), u64>,
    /// The name that each track was last given.
    track_names: HashMap<u64, String>,
    names: Vec<bool>,
    annotations: HashMap<String, u64>,
    /// The names that the packet at hand is the first to use.
    interned: Message,
    message: Message,
    out_of_range: u64,
}

#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn number(&mut self, field: u32, number: u64) -> &mut Self {
        encode_key(field, WireType::Varint, &mut self.0);
        encode_varint(number, &mut self.0);
        self
    }

    fn bytes(&mut self, field: u32, bytes: &[u8]) -> &mut Self {
        encode_key(field, WireType::LengthDelimited, &mut self.0);
        encode_varint(bytes.len() as u64, &mut self.0);
        self.0.extend_from_slice(bytes);
        self
    }

    /// Starts a message within this one; most are short enough for a length of one byte.
    fn open(&mut self, field: u32) -> usize {
        self.bytes(field, &[]).0.len()
    }

    fn close(&mut self, start: usize) {
        match self.0.len() - start {
            short @ ..128 => self.0[start - 1] = short as u8,
            long => {
                let mut length = Vec::new();
                encode_varint(long as u64, &mut length);
                self.0.splice(start - 1..start, length);
            }
        }
    }

    fn nested(&mut self, field: u32, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.open(field);
        fill(self).close(start);
        self
    }
}

impl Perfetto {
    fn packet(&mut self, out: &mut Out, field: u32, time: Option<Nanos>, fill: impl FnOnce(&mut Self)) {
        let flags =
            if std::mem::replace(&mut self.has_begun, true) { NEEDS_STATE } else { STATE_CLEARED | NEEDS_STATE };
        self.message.0.clear();
        let packet = self.message.open(trace::PACKET);
        if let Some(time) = time {
            self.out_of_range += u64::from(!(0..=i64::MAX.into()).contains(&time));
            self.message.number(packet::TIMESTAMP, time.clamp(0, i64::MAX.into()) as u64);
        }
        let body = self.message.number(packet::SEQUENCE, 1).number(packet::FLAGS, flags).open(field);
        fill(self);
        self.message.close(body);
        if !self.interned.0.is_empty() {
            self.message.bytes(packet::INTERNED, &std::mem::take(&mut self.interned.0));
        }
        self.message.close(packet);
        out.bytes(&self.message.0);
    }

    fn track(&mut self, out: &mut Out, uuid: u64, fill: impl FnOnce(&mut Message) -> &mut Message) {
        self.packet(out, packet::TRACK, None, |this| {
            fill(this.message.number(track::UUID, uuid));
        });
    }

    fn row(&mut self, out: &mut Out, scene: &Scene, row: Row) -> u64 {
        if let Some(&uuid) = self.rows.get(&row) {
            return uuid;
        }
        let uuid = FIRST_ROW + self.rows.len() as u64;
        let numbered = self.numbers.add(scene, row);
        self.describe(out, scene, numbered, uuid);
        self.rows.insert(row, uuid);
        uuid
    }

    /// Writes the descriptions of a row and its process, unless those that were written still hold.
    fn describe(&mut self, out: &mut Out, scene: &Scene, numbered: NumberedRow, uuid: u64) {
        let NumberedRow { row, process, pid, tid, is_thread } = numbered;
        let parent = GAPS + 1 + u64::from(pid);
        let name = scene.threads().process_title(process);
        if self.is_renamed(parent, name) {
            self.track(out, parent, |track| {
                track.nested(track::PROCESS, |about| {
                    about.number(track::PID, pid.into()).bytes(track::PROCESS_NAME, name.as_bytes())
                })
            });
        }
        let name = scene.track_name(row.track);
        if !self.is_renamed(uuid, &name) {
            return;
        }
        self.track(out, uuid, |track| match is_thread {
            true => track.nested(track::THREAD, |about| {
                about
                    .number(track::PID, pid.into())
                    .number(track::TID, tid.into())
                    .bytes(track::THREAD_NAME, name.as_bytes())
            }),
            false => track.number(track::PARENT, parent).bytes(track::NAME, name.as_bytes()),
        });
    }

    fn is_renamed(&mut self, uuid: u64, name: &str) -> bool {
        self.track_names.insert(uuid, name.into()).is_none_or(|old| old != name)
    }

    /// The track of a counter, below that of its row.
    fn counter(&mut self, out: &mut Out, scene: &Scene, parent: u64, name: NameId) -> u64 {
        if let Some(&uuid) = self.counters.get(&(parent, name)) {
            return uuid;
        }
        let uuid = FIRST_COUNTER + self.counters.len() as u64;
        let text = scene.names().text(name).as_bytes();
        self.track(out, uuid, |track| {
            track.number(track::PARENT, parent).bytes(track::NAME, text).bytes(track::COUNTER, &[])
        });
        self.counters.insert((parent, name), uuid);
        uuid
    }

    fn event(
        &mut self,
        out: &mut Out,
        (uuid, time): (u64, Nanos),
        kind: u64,
        name: Option<(NameId, &Scene)>,
        fill: impl FnOnce(&mut Self),
    ) {
        self.packet(out, packet::TRACK_EVENT, Some(time), |this| {
            this.message.number(event::TYPE, kind).number(event::TRACK, uuid);
            if let Some((name, scene)) = name {
                let id = u64::from(name.0) + 1;
                this.names.resize(this.names.len().max(name.index() + 1), false);
                if !std::mem::replace(&mut this.names[name.index()], true) {
                    this.intern(interned::EVENT_NAME, id, scene.names().text(name));
                }
                this.message.number(event::NAME_ID, id);
            }
            fill(this);
        });
    }

    fn intern(&mut self, table: u32, id: u64, name: &str) {
        self.interned.nested(table, |entry| entry.number(1, id).bytes(2, name.as_bytes()));
    }

    fn fields(&mut self, event: Option<Event<'_>>) {
        event
            .into_iter()
            .flat_map(Event::fields)
            .for_each(|(name, value)| self.annotate(event::ANNOTATION, Some(name), value, 0));
    }

    fn annotate(&mut self, field: u32, name: Option<&str>, value: Value<'_>, depth: usize) {
        let start = self.message.open(field);
        if let Some(name) = name {
            let id = self.annotations.get(name).copied().unwrap_or_else(|| {
                let id = self.annotations.len() as u64 + 1;
                self.intern(interned::ANNOTATION_NAME, id, name);
                *self.annotations.entry(name.into()).or_insert(id)
            });
            self.message.number(annotation::NAME_ID, id);
        }
        match value {
            Value::Bool(flag) => _ = self.message.number(annotation::BOOL, flag.into()),
            Value::Unsigned(number) => _ = self.message.number(annotation::UNSIGNED, number),
            Value::Signed(number) => _ = self.message.number(annotation::SIGNED, number as u64),
            Value::Float(number) => double::encode(annotation::DOUBLE, &number, &mut self.message.0),
            Value::Array(items) if depth < MAX_NESTING => {
                items.for_each(|item| self.annotate(annotation::ELEMENT, None, item, depth + 1))
            }
            Value::Struct(fields) if depth < MAX_NESTING => {
                fields.for_each(|(name, value)| self.annotate(annotation::MEMBER, Some(name), value, depth + 1))
            }
            other => _ = self.message.bytes(annotation::STRING, other.to_string().as_bytes()),
        }
        self.message.close(start);
    }
}

impl Encoding for Perfetto {
    fn slice(&mut self, out: &mut Out, scene: &Scene, row: Row, time: Nanos, slice: Slice<'_>) {
        let at = (self.row(out, scene, row), time);
        match slice {
            Slice::Begin(name, event) => {
                self.event(out, at, event::BEGIN, Some((name, scene)), |this| this.fields(event))
            }
            Slice::End(event) => self.event(out, at, event::END, None, |this| this.fields(event)),
            Slice::Marked(mark) => self.event(out, at, event::END, None, |this| {
                this.annotate(event::ANNOTATION, Some(mark), Value::Bool(true), 0)
            }),
            Slice::Counter(name, value) => {
                let at = (self.counter(out, scene, at.0, name), time);
                self.event(out, at, event::COUNTER, None, |this| {
                    double::encode(event::VALUE, &value, &mut this.message.0)
                });
            }
            Slice::Flow { name, id, is_start } => {
                let field = if is_start { event::FLOW } else { event::ENDING_FLOW };
                self.event(out, at, event::INSTANT, Some((name, scene)), |this| {
                    fixed64::encode(field, &id, &mut this.message.0)
                });
            }
            Slice::Moment(name, event) => {
                self.event(out, at, event::INSTANT, Some((name, scene)), |this| this.fields(Some(event)))
            }
            Slice::Whole { name, duration, event } => {
                self.slice(out, scene, row, time, Slice::Begin(name, event));
                self.slice(out, scene, row, time + Nanos::from(duration), Slice::End(None));
            }
        }
    }

    fn gap(&mut self, out: &mut Out, time: Nanos, text: &str) {
        if !std::mem::replace(&mut self.has_gaps, true) {
            self.track(out, GAPS, |t| t.bytes(track::NAME, b"Loss and damage"));
        }
        self.event(out, (GAPS, time), event::INSTANT, None, |this| {
            _ = this.message.bytes(event::NAME, text.as_bytes())
        });
    }

    fn finish(&mut self, out: &mut Out, scene: &Scene, omissions: &mut Omissions) {
        // Threads are mostly named after they start.
        for numbered in std::mem::take(&mut self.numbers.rows) {
            self.describe(out, scene, numbered, self.rows[&numbered.row]);
        }
        omissions.add("times before the origin or after the year 2262, drawn at the edge", self.out_of_range);
    }
}
