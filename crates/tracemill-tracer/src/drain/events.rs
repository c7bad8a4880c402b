//! Takes a ring's bytes apart into events.

use tracemill_base::ByteOrder::Little;

use crate::field::FieldType;
use crate::packet::EVENT_HEAD;
use crate::registry::{self, Entry};

/// The registry's classes, by id.
#[derive(Default)]
pub struct Classes(Vec<Known>);

struct Known {
    entry: &'static Entry,
    /// The bytes of an event, unless it has text.
    size: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub class: &'static Entry,
    pub bytes: &'a [u8],
}

/// A member of an event's context or fields.
pub struct Member<'a> {
    pub name: &'static str,
    pub ty: FieldType,
    pub bytes: &'a [u8],
}

impl Classes {
    /// Takes in the classes that are new, and says whether there are any.
    pub fn update(&mut self) -> bool {
        let before = self.0.len();
        let first = self.0.last().map_or_else(|| registry::all().next(), |last| last.entry.next());
        for entry in std::iter::successors(first, |entry| entry.next()) {
            let mut members = entry.role.context().iter().chain(entry.fields);
            self.0.push(Known { entry, size: members.try_fold(EVENT_HEAD, |sum, (_, ty)| Some(sum + ty.size()?)) });
        }
        self.0.len() > before
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The classes must have been updated since the bytes were published.
    #[inline]
    pub fn events<'a>(&self, mut bytes: &'a [u8]) -> impl Iterator<Item = Event<'a>> {
        std::iter::from_fn(move || {
            let Known { entry: class, size } = *self.0.get(u32::from_le_bytes(*bytes.first_chunk()?) as usize)?;
            let measure = || EVENT_HEAD + Event { class, bytes }.members().map(|one| one.bytes.len()).sum::<usize>();
            let size = size.unwrap_or_else(measure);
            Some(Event { class, bytes: bytes.split_off(..size)? })
        })
    }
}

impl<'a> Event<'a> {
    pub fn time(self) -> u64 {
        Little.read::<8>(self.bytes, 4)
    }

    /// The first member of its context: `span_id` or `open_for`.
    pub fn first_of_context(self) -> u64 {
        Little.read::<8>(self.bytes, EVENT_HEAD)
    }

    pub fn members(self) -> impl Iterator<Item = Member<'a>> {
        let mut rest = &self.bytes[EVENT_HEAD..];
        self.class.role.context().iter().chain(self.class.fields).map_while(move |&(name, ty)| {
            let size = ty.size().or_else(|| Some(memchr::memchr(0, rest)? + 1))?;
            Some(Member { name, ty, bytes: rest.split_off(..size)? })
        })
    }
}
