//! Event classes, and the catalog that numbers them.

use std::borrow::Borrow;
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::{Arc, RwLock};

use foldhash::HashMap;

use crate::{Batch, Event, Lane, Layout, Pairing, SpanName, held};

/// What an event says about time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Kind {
    /// A moment.
    Instant,
    /// The start of a span that a later event ends.
    Begin,
    /// The end of a span.
    End,
    /// A whole span, with its duration.
    Span,
}

impl Kind {
    /// The kind as JSON Lines spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Instant => "instant",
            Self::Begin => "begin",
            Self::End => "end",
            Self::Span => "span",
        }
    }
}

/// What holds for a whole trace.
#[derive(Debug, Default)]
pub struct TraceInfo {
    pub path: PathBuf,
    /// babeltrace2's name for it: the host, then the path from the folder that was searched.
    pub name: String,
    /// The name that `convert --to` has for its format.
    pub format: &'static str,
    pub version: String,
    /// The file that describes its streams, if it has one.
    pub metadata: Option<PathBuf>,
    pub uuid: Option<[u8; 16]>,
    pub env: Vec<(String, EnvValue)>,
    /// Whether the format itself tells events of different [`Kind`]s apart.
    pub has_kinds: bool,
    /// Whether each stream is one thread whose spans owe nothing to other streams.
    pub stream_per_thread: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum EnvValue {
    Int(i128),
    Text(String),
}

impl std::fmt::Display for EnvValue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Int(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl TraceInfo {
    pub fn env(&self, key: &str) -> Option<&EnvValue> {
        self.env.iter().rev().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn env_text(&self, key: &str) -> Option<&str> {
        match self.env(key)? {
            EnvValue::Text(text) => Some(text),
            EnvValue::Int(_) => None,
        }
    }

    pub fn env_int(&self, key: &str) -> Option<i128> {
        match self.env(key)? {
            EnvValue::Int(number) => Some(*number),
            EnvValue::Text(_) => None,
        }
    }
}

/// What all events of one name, kind and layout have in common.
#[derive(Debug, Clone)]
pub struct EventClass {
    pub name: String,
    pub kind: Kind,
    pub layout: Arc<Layout>,
    pub trace: Arc<TraceInfo>,
    /// The [`StreamInfo::group`](crate::StreamInfo::group) of the streams that can hold it.
    pub group: u64,
    pub log_level: Option<i64>,
    pub model_uri: Option<String>,
    pub description: Option<String>,
    /// The format's own rule for spans, where the kind and name do not say it all.
    pub pairing: Option<Pairing>,
}

impl EventClass {
    pub fn new(trace: &Arc<TraceInfo>, name: impl Into<String>, kind: Kind, layout: Arc<Layout>) -> Self {
        let (name, trace) = (name.into(), trace.clone());
        Self { name, kind, layout, trace, group: 0, log_level: None, model_uri: None, description: None, pairing: None }
    }
}

impl EventClass {
    /// For half a span on the thread's call stack whose name does not depend on the event, that name.
    pub fn span_name(&self) -> Option<&str> {
        match &self.pairing {
            Some(
                Pairing::Open(Lane::Thread, SpanName::Fixed(name))
                | Pairing::Close(Lane::Thread, SpanName::Fixed(name)),
            ) => Some(name),
            None if matches!(self.kind, Kind::Begin | Kind::End) => Some(&self.name),
            _ => None,
        }
    }
}

/// A class's place in the [`Catalog`], or in the batch that alone uses it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ClassId(pub u32);

impl ClassId {
    pub(crate) const TRANSIENT: u32 = 1 << 31;

    pub fn is_transient(self) -> bool {
        self.0 >= Self::TRANSIENT
    }
}

/// The classes of all open traces. It only grows, so reading takes no lock.
#[derive(Debug, Default)]
pub struct Catalog(boxcar::Vec<EventClass>);

impl Catalog {
    pub fn add(&self, class: EventClass) -> ClassId {
        ClassId(self.0.push(class) as u32)
    }

    #[inline]
    pub fn get(&self, id: ClassId) -> &EventClass {
        &self.0[id.0 as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &EventClass> {
        self.0.iter().map(|(_, class)| class)
    }
}

/// The classes that a reader finds in the data, by a key of its choice.
///
/// Past `limit` classes, a new one lives only as long as its batch, so endless variety costs time but not memory.
pub struct ClassMap<K> {
    known: RwLock<HashMap<K, ClassId>>,
    limit: usize,
}

impl<K: Hash + Eq> ClassMap<K> {
    pub fn new(limit: usize) -> Self {
        Self { known: RwLock::default(), limit }
    }

    pub fn get<Q>(&self, key: &Q, batch: &mut Batch, make: impl FnOnce() -> EventClass) -> ClassId
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        if let Some(&id) = held(self.known.read()).get(key) {
            return id;
        }
        let mut known = held(self.known.write());
        if known.len() >= self.limit && !known.contains_key(key) {
            drop(known);
            return batch.add_transient(make());
        }
        *known.entry(key.to_owned()).or_insert_with(|| batch.catalog.add(make()))
    }
}

/// Something compiled once for each class, such as a template or a filter.
pub struct PerClass<T> {
    compiled: Vec<Option<T>>,
    transient: Option<T>,
}

impl<T> Default for PerClass<T> {
    fn default() -> Self {
        Self { compiled: Vec::new(), transient: None }
    }
}

impl<T> PerClass<T> {
    /// What was compiled for an earlier event of this one's class.
    #[inline(always)]
    pub fn known(&mut self, event: Event<'_>) -> Option<&mut T> {
        self.compiled.get_mut(event.record().class.0 as usize)?.as_mut()
    }

    #[inline(always)]
    pub fn get(&mut self, event: Event<'_>, compile: impl FnOnce(&EventClass) -> T) -> &mut T {
        if self.known(event).is_none() {
            return self.insert(event, compile);
        }
        self.known(event).expect("just checked")
    }

    #[cold]
    #[inline(never)]
    fn insert(&mut self, event: Event<'_>, compile: impl FnOnce(&EventClass) -> T) -> &mut T {
        let (id, compiled) = (event.record().class, compile(event.class()));
        if id.is_transient() {
            return self.transient.insert(compiled);
        }
        let index = id.0 as usize;
        self.compiled.resize_with(self.compiled.len().max(index + 1), || None);
        self.compiled[index].insert(compiled)
    }
}
