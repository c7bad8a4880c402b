//! Perfetto's protobuf format: track events on one packet sequence, with interned names.

use foldhash::HashMap;
use prost::encoding::{WireType, encode_key, encode_varint};
use tracemill_core::{Event, Nanos, Omissions, Value};

use super::{Encoding, Numbers, Row, Slice};
use crate::analysis::spans::builder::{NameId, Scene};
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
    pub const BEGIN: u64 = 1;
    pub const END: u64 = 2;
    pub const INSTANT: u64 = 3;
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
/// The track of loss and damage. Processes' ids follow it, and rows' ids follow those.
const GAPS: u64 = 1;
const FIRST_ROW: u64 = 1 << 33;
/// Parsers refuse messages that nest much deeper.
const MAX_NESTING: usize = 32;

#[derive(Default)]
pub struct Perfetto {
    has_begun: bool,
    has_gaps: bool,
    numbers: Numbers,
    rows: HashMap<Row, u64>,
    processes: foldhash::HashSet<u32>,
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
        self.packet(out, packet::TRACK, None, |this| _ = fill(this.message.number(track::UUID, uuid)));
    }

    fn row(&mut self, out: &mut Out, scene: &Scene, row: Row) -> u64 {
        if let Some(&uuid) = self.rows.get(&row) {
            return uuid;
        }
        let (about, (pid, tid)) = (&scene.tracks.all[row.track as usize], self.numbers.add(scene, row));
        let (parent, uuid, name) =
            (GAPS + 1 + u64::from(pid), FIRST_ROW + self.rows.len() as u64, about.name.as_bytes());
        if self.processes.insert(pid) {
            let name = scene.tracks.processes[about.process as usize].name.as_bytes();
            self.track(out, parent, |t| {
                t.nested(track::PROCESS, |p| p.number(track::PID, pid.into()).bytes(track::PROCESS_NAME, name))
            });
        }
        self.track(out, uuid, |t| match about.title.is_none() && row.index == 0 {
            true => t.nested(track::THREAD, |t| {
                t.number(track::PID, pid.into()).number(track::TID, tid.into()).bytes(track::THREAD_NAME, name)
            }),
            false => t.number(track::PARENT, parent).bytes(track::NAME, name),
        });
        *self.rows.entry(row).or_insert(uuid)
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
                this.names.resize(this.names.len().max(name as usize + 1), false);
                if !std::mem::replace(&mut this.names[name as usize], true) {
                    this.intern(interned::EVENT_NAME, u64::from(name) + 1, scene.names.text(name));
                }
                this.message.number(event::NAME_ID, u64::from(name) + 1);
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
            Value::Float(number) => prost::encoding::double::encode(annotation::DOUBLE, &number, &mut self.message.0),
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
            Slice::Unended => self.event(out, at, event::END, None, |this| {
                this.annotate(event::ANNOTATION, Some("unmatched"), Value::Bool(true), 0)
            }),
            Slice::Moment(name, event) => {
                self.event(out, at, event::INSTANT, Some((name, scene)), |this| this.fields(Some(event)))
            }
            Slice::Whole(name, duration, event) => {
                self.slice(out, scene, row, time, Slice::Begin(name, Some(event)));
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

    fn finish(&mut self, _: &mut Out, _: &Scene, omissions: &mut Omissions) {
        omissions.add("times before the origin or after the year 2262, drawn at the edge", self.out_of_range);
    }
}
