//! Pairs events into Heph's whole spans.

use std::collections::HashMap;

use tracemill_wire::heph;

use super::events::{Event, Member};
use crate::field::FieldType;
use crate::registry::{Entry, Role};

/// The halves that wait for their others.
#[derive(Default)]
pub struct Halves {
    /// By stream, the beginnings of its open spans.
    of_streams: HashMap<u64, Vec<Half>>,
    /// By a span's id. Its halves may be in any streams, so either may come first.
    identified: HashMap<u64, Half>,
}

pub struct Half {
    class: &'static Entry,
    bytes: Vec<u8>,
}

/// What becomes of an event.
pub enum Paired {
    /// It is a span of no duration.
    Alone,
    With(Half),
    /// It waits for its other half, or is something that Heph does not hold.
    Nothing,
    /// It is an end whose beginning is gone.
    Lost,
}

impl Halves {
    pub fn pair(&mut self, stream: u64, event: Event<'_>) -> Paired {
        let half = || Half { class: event.class, bytes: event.bytes.to_vec() };
        let open = self.of_streams.entry(stream).or_default();
        match event.class.role {
            Role::Event | Role::Counter => return Paired::Alone,
            Role::Step => {}
            Role::Begin => open.push(half()),
            role @ (Role::End | Role::CrossingEnd) => {
                let began = (role == Role::CrossingEnd).then(|| event.time().wrapping_sub(event.first_of_context()));
                let is_it = |begin: &Half| {
                    begin.class.name == event.class.name && began.is_none_or(|time| time == begin.event().time())
                };
                return open.iter().rposition(is_it).map_or(Paired::Lost, |index| Paired::With(open.remove(index)));
            }
            Role::Creation | Role::Closing => {
                if let Some(other) = self.identified.remove(&event.first_of_context()) {
                    return Paired::With(other);
                }
                self.identified.insert(event.first_of_context(), half());
            }
        }
        Paired::Nothing
    }

    /// Forgets a stream's open spans, and says how many they were.
    pub fn give_up(&mut self, stream: u64) -> u64 {
        self.of_streams.remove(&stream).map_or(0, |open| open.len() as u64)
    }

    /// The same for those with an identity.
    pub fn give_up_identified(&mut self) -> u64 {
        self.identified.drain().count() as u64
    }
}

impl Half {
    pub fn event(&self) -> Event<'_> {
        Event { class: self.class, bytes: &self.bytes }
    }
}

/// Appends the span of one event, or of two halves in any order.
pub fn put_span(out: &mut Vec<u8>, tid: u32, counter: u32, event: Event<'_>, other: Option<Event<'_>>) {
    let (begin, end) = match other {
        Some(end) if event.class.role == Role::Creation => (event, Some(end)),
        Some(begin) => (begin, Some(event)),
        None => (event, None),
    };
    let times = (begin.time(), end.unwrap_or(begin).time().max(begin.time()));
    heph::put_event(out, (tid, counter, 0), times, begin.class.name.as_bytes(), |out| {
        // The end's first member is the id again, and what it has of the fields is their later value.
        let later =
            || end.filter(|end| end.class.role == Role::Closing).into_iter().flat_map(|end| end.members().skip(1));
        let kept = begin.members().filter(|member| later().all(|other| other.name != member.name));
        kept.chain(later()).for_each(|member| put_attribute(out, &member));
    });
}

fn put_attribute(out: &mut Vec<u8>, &Member { name, ty, bytes }: &Member<'_>) {
    heph::put_text(out, name.as_bytes());
    let word = bytes.iter().take(8).rfold(0, |word, &byte| word << 8 | u64::from(byte));
    let spare_bits = 64 - 8 * bytes.len().min(8);
    let (code, word) = match ty {
        FieldType::Str => {
            out.push(heph::STRING);
            heph::put_text(out, &bytes[..bytes.len() - 1]);
            return;
        }
        FieldType::F32 => (heph::FLOAT, f64::from(f32::from_bits(word as u32)).to_bits()),
        FieldType::F64 => (heph::FLOAT, word),
        _ if ty.is_signed() => (heph::SIGNED, ((word << spare_bits) as i64 >> spare_bits) as u64),
        _ => (heph::UNSIGNED, word),
    };
    out.push(code);
    out.extend(word.to_be_bytes());
}
