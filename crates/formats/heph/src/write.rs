//! Writes events of any format as a Heph trace. An event that is no whole span becomes one of no duration.
//! If it is half of one, its attribute `kind` says which, and `span` has the span's name unless that is its own.

use std::path::Path;

use foldhash::HashMap;
use tracemill_core::ByteOrder::Big;
use tracemill_core::{
    Appender, Event, Kind, Material, Nanos, Note, Omissions, Placement, Result, Scope, Sink, StreamId, ThreadIds, Type,
    Value,
};

use tracemill_wire::heph::{self as packet, ARRAY, FLOAT, SIGNED, STRING, UNSIGNED};

pub struct Writer {
    file: Appender,
    out: Vec<u8>,
    epoch: Nanos,
    counters: HashMap<u32, u32>,
    ids: ThreadIds,
    /// Lost events that no gap in a counter shows yet.
    lost: u64,
    needs_placements: bool,
    omissions: Omissions,
}

impl Writer {
    pub fn new(path: &Path, material: &Material<'_>) -> Self {
        let streams = material
            .sources
            .iter()
            .flat_map(|(source, shift)| source.streams.iter().map(move |stream| (stream.info(), shift)));
        let clocks: Vec<_> = streams.filter_map(|(stream, shift)| Some((stream.clock.as_ref()?, shift))).collect();
        let earliest = clocks.iter().map(|(clock, shift)| clock.scale().base + *shift).min();
        let epoch = earliest.and_then(|epoch| u64::try_from(epoch).ok()).unwrap_or(0);
        let mut out = Vec::new();
        if epoch > 0
            || clocks.is_empty()
            || clocks.iter().any(|(clock, _)| clock.unix_epoch)
            || material.sources.iter().all(|(s, _)| s.info.format != "heph")
        {
            packet::put_epoch(&mut out, epoch);
        }
        let mut omissions = Omissions::default();
        omissions.add_environments(material, "heph");
        Self {
            file: Appender(path.into()),
            out,
            epoch: epoch.into(),
            counters: HashMap::default(),
            ids: ThreadIds::default(),
            lost: 0,
            needs_placements: !material.is_all(&["heph", "xray"]),
            omissions,
        }
    }

    fn write(&mut self, event: Event<'_>, placement: Option<&Placement<'_>>) -> Result<()> {
        let omissions = &mut self.omissions;
        let layout = &event.class().layout;
        let own_half = || event.class().span_name().map(|name| (event.kind(), name));
        let half =
            placement.and_then(|placement| placement.half).or_else(own_half).filter(|_| event.kind() != Kind::Span);
        let start = omissions.unsigned_time(event.ts().map(|time| time - self.epoch));
        let stream = placement.map_or_else(|| event.pid(), |placement| placement.pid).unwrap_or(0) as u32;
        let substream = self.ids.get(event, placement, stream.into(), u64::MAX, omissions);
        // Only a gap after a stream's first event shows, and only one of less than half the counter's range.
        let gap = if self.counters.contains_key(&stream) { self.lost.min(1 << 30) } else { 0 };
        let counter = self
            .counters
            .entry(stream)
            .and_modify(|counter| *counter = counter.wrapping_add(1 + gap as u32))
            .or_default();
        self.lost -= gap;
        omissions.add("the end of names longer than 65,535 bytes", (event.name().len() > u16::MAX.into()).into());
        let times = (start, start.saturating_add(event.dur().unwrap_or(0)));
        packet::put_event(&mut self.out, (stream, *counter, substream), times, event.name().as_bytes(), |out| {
            let mut attributes = Attributes { out, omissions };
            let kind = half.map(|(kind, _)| ("kind", Value::Text(kind.as_str().as_bytes())));
            let span =
                half.filter(|(_, name)| *name != event.name()).map(|(_, name)| ("span", Value::Text(name.as_bytes())));
            let host =
                event.host().filter(|_| layout.keys.host.is_some()).map(|host| ("host", Value::Text(host.as_bytes())));
            let keys = [kind, span, host, event.cpu().map(|cpu| ("cpu", Value::Unsigned(cpu)))].into_iter().flatten();
            keys.chain(event.context()).for_each(|(name, value)| attributes.put(name, value, None));
            for (member, (name, value)) in layout.members(Scope::Payload).iter().zip(event.fields()) {
                attributes.put(name, value, Some(&member.ty));
            }
        });
        if self.out.len() >= 256 << 10 {
            self.file.append(&self.out)?;
            self.out.clear();
        }
        Ok(())
    }
}

impl Sink for Writer {
    fn event(&mut self, event: Event<'_>) -> Result<()> {
        self.write(event, None)
    }

    fn needs_placements(&self) -> bool {
        self.needs_placements
    }

    fn placed(&mut self, event: Event<'_>, placement: &Placement<'_>) -> Result<()> {
        self.write(event, Some(placement))
    }

    fn loss(&mut self, _: StreamId, note: &Note) -> Result<()> {
        self.lost = self.lost.saturating_add(note.lost_events);
        self.omissions.add("the tracer's count of lost packets", note.lost_packets);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Omissions> {
        self.omissions.add("the tracer's count of lost events", self.lost);
        if self.counters.is_empty() && self.out.is_empty() {
            packet::put_epoch(&mut self.out, 0);
        }
        self.file.append(&self.out).map(|()| self.omissions)
    }
}

struct Attributes<'a> {
    out: &'a mut Vec<u8>,
    omissions: &'a mut Omissions,
}

impl Attributes<'_> {
    /// The type, where it is known, gives an empty array its element type.
    fn put(&mut self, name: &str, value: Value<'_>, ty: Option<&Type>) {
        let code = match &value {
            Value::Null => return self.omissions.add("null fields", 1),
            Value::Struct(fields) => {
                self.omissions.add("the nesting of structures, whose members get dotted names", 1);
                return fields.clone().for_each(|(member, value)| self.put(&format!("{name}.{member}"), value, None));
            }
            Value::Array(items) => {
                let empty = match ty {
                    Some(Type::Array(array)) => match &array.element {
                        Type::Int(int) if int.signed => SIGNED,
                        Type::Float(_) => FLOAT,
                        Type::Text { .. } => STRING,
                        _ => UNSIGNED,
                    },
                    _ => UNSIGNED,
                };
                let codes = items.clone().map(|item| code(&item));
                ARRAY | codes.reduce(|a, b| if a == b { a } else { STRING }).unwrap_or(empty)
            }
            value => code(value),
        };
        packet::put_text(self.out, name.as_bytes());
        self.out.push(code);
        let Value::Array(items) = value else { return self.scalar(&value, code) };
        let count = items.len().min(u16::MAX.into());
        self.omissions.add("array elements past the first 65,535", (items.len() - count) as u64);
        Big.write::<2>(self.out, count as u64);
        items.take(count).for_each(|item| self.scalar(&item, code & !ARRAY));
    }

    fn scalar(&mut self, value: &Value<'_>, code: u8) {
        let whole = match (value, code) {
            (Value::Text(text), _) => packet::put_text(self.out, text),
            (_, STRING) => {
                self.omissions.add("the types of BLOBs, wide integers and nested values, which become strings", 1);
                packet::put_text(self.out, value.to_string().as_bytes())
            }
            _ => {
                self.omissions.add("the labels of enumerations", matches!(value, Value::Enum(_)).into());
                Big.write::<8>(
                    self.out,
                    if let Value::Float(number) = value {
                        number.to_bits()
                    } else {
                        value.as_i128().unwrap_or(0) as u64
                    },
                );
                true
            }
        };
        self.omissions.add("the end of strings longer than 65,535 bytes", (!whole).into());
    }
}

fn code(value: &Value<'_>) -> u8 {
    match value {
        Value::Enum(labelled) if labelled.value() < 0 => SIGNED,
        Value::Bool(_) | Value::Unsigned(_) | Value::Enum(_) => UNSIGNED,
        Value::Signed(_) => SIGNED,
        Value::Float(_) => FLOAT,
        _ => STRING,
    }
}
