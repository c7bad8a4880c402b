//! The CTF classes that the process has declared: a list that only grows, to which a signal handler can add too.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock};

use crate::field::FieldType::{self, U64};
use crate::lock::lock;

const UNLISTED: u32 = u32::MAX;
/// Above the id and the kind, it keeps the tag of a class that is ready from being zero.
const READY: u64 = 1 << 63;

static FIRST: OnceLock<&'static Entry> = OnceLock::new();
/// Held while an entry is added.
static LAST: Mutex<Option<&'static Entry>> = Mutex::new(None);

/// Names and types.
pub type Members = &'static [(&'static str, FieldType)];

/// One CTF class.
#[derive(Debug)]
pub struct Entry {
    pub(crate) name: &'static str,
    pub(crate) role: Role,
    pub(crate) fields: Members,
    /// Its place in the list.
    id: AtomicU32,
    /// Zero until its events may be written.
    tag: AtomicU64,
    next: OnceLock<&'static Entry>,
}

/// What the events of a class are to a reader. ARCHITECTURE.md has the meaning of each one's context.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Event,
    Counter,
    Begin,
    End,
    /// The end of a span that is not its thread's innermost.
    CrossingEnd,
    /// The halves of a span with an identity, and what happens to it between them.
    Creation,
    Closing,
    Step,
}

/// What an event tells of its class.
#[derive(Clone, Copy)]
pub struct Tag(pub u64);

impl Entry {
    pub const fn new(name: &'static str, role: Role, fields: Members) -> Self {
        Self { name, role, fields, id: AtomicU32::new(UNLISTED), tag: AtomicU64::new(0), next: OnceLock::new() }
    }

    /// One that lasts as long as the process.
    pub(crate) fn leaked(name: &str, role: Role, fields: &[(&str, FieldType)]) -> &'static Self {
        let leak = |text: &str| &*String::from(text).leak();
        let fields = fields.iter().map(|&(name, ty)| (leak(name), ty)).collect::<Vec<_>>().leak();
        Box::leak(Box::new(Self::new(leak(name), role, fields)))
    }

    /// The same, unless its like is listed already.
    pub(crate) fn interned(name: &str, role: Role, fields: &[(&str, FieldType)]) -> &'static Self {
        let listed = all().find(|entry| entry.role == role && entry.name == name && entry.fields == fields);
        listed.unwrap_or_else(|| Self::leaked(name, role, fields))
    }

    /// `None` until it is registered.
    #[inline(always)]
    pub(crate) fn tag(&self) -> Option<Tag> {
        Some(self.tag.load(Acquire)).filter(|&tag| tag != 0).map(Tag)
    }

    /// Lists it. `describe` is called before any of its events can be written, and says whether they may be.
    pub(crate) fn register(&'static self, describe: impl FnOnce() -> bool) -> Option<Tag> {
        let mut last = lock(&LAST);
        if self.id.load(Relaxed) == UNLISTED {
            self.id.store(last.map_or(0, |last| last.id.load(Relaxed) + 1), Relaxed);
            let _ = last.replace(self).map_or(&FIRST, |last| &last.next).set(self);
        }
        drop(last);
        if describe() {
            self.tag.store(READY | u64::from(self.role.kind()) << 32 | u64::from(self.id.load(Relaxed)), Release);
        }
        self.tag()
    }

    pub(crate) fn next(&self) -> Option<&'static Self> {
        self.next.get().copied()
    }
}

impl Role {
    /// The values of an event's `kind`, in order.
    pub(crate) const KINDS: [&str; 4] = ["instant", "begin", "end", "span"];

    fn kind(self) -> u8 {
        match self {
            Self::Event | Self::Counter | Self::Step => 0,
            Self::Begin | Self::Creation => 1,
            Self::End | Self::CrossingEnd | Self::Closing => 2,
        }
    }

    pub(crate) fn model_uri(self) -> Option<&'static str> {
        match self {
            Self::Event | Self::Step => None,
            Self::Counter => Some("tracemill:counter"),
            Self::Begin | Self::Creation => Some("tracemill:kind/begin"),
            Self::End | Self::CrossingEnd | Self::Closing => Some("tracemill:kind/end"),
        }
    }

    /// What its events have between their kind and their fields.
    pub(crate) fn context(self) -> Members {
        match self {
            Self::Event | Self::Counter | Self::Begin | Self::End => &[],
            Self::CrossingEnd => &[("open_for", U64)],
            Self::Creation => &[("span_id", U64), ("parent_id", U64)],
            Self::Closing => &[("span_id", U64), ("busy", U64), ("idle", U64)],
            Self::Step => &[("span_id", U64)],
        }
    }
}

impl Tag {
    #[inline(always)]
    pub fn id(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub fn kind(self) -> u8 {
        (self.0 >> 32) as u8
    }
}

/// Every class so far, in the order of their ids.
pub fn all() -> impl Iterator<Item = &'static Entry> {
    std::iter::successors(FIRST.get().copied(), |entry| entry.next())
}

pub fn count() -> usize {
    lock(&LAST).map_or(0, |last| last.id.load(Relaxed) as usize + 1)
}

/// For a fork, which must not copy a list that another thread is adding to.
pub fn hold() -> impl Sized {
    lock(&LAST)
}
