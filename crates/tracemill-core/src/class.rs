//! Event classes, and the catalog that numbers them.

use std::panic::RefUnwindSafe;
use std::sync::Arc;

use crate::{Layout, TraceInfo};

const SIDE_BAND_URI: &str = "tracemill:side-band";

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
    /// For half a span, the span's name where that is not the event's.
    pub span: Option<String>,
    /// For a function's entry or exit, what tells where the function is.
    pub source: Option<SourceLookup>,
}

/// Gives a place in a program's source, as `FILE:LINE`. That may take reading its debug information, so it is asked only
/// by jobs that show it.
#[derive(Clone)]
pub struct SourceLookup(pub Arc<dyn Fn() -> Option<String> + Send + Sync + RefUnwindSafe>);

impl std::fmt::Debug for SourceLookup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SourceLookup")
    }
}

impl EventClass {
    pub fn new(trace: &Arc<TraceInfo>, name: impl Into<String>, kind: Kind, layout: Arc<Layout>) -> Self {
        Self {
            name: name.into(),
            kind,
            layout,
            trace: trace.clone(),
            group: 0,
            log_level: None,
            model_uri: None,
            description: None,
            span: None,
            source: None,
        }
    }

    /// Makes it a class of a [side band](crate::Stream::is_side_band), also in a copy.
    pub fn of_side_band(self) -> Self {
        Self { model_uri: Some(SIDE_BAND_URI.into()), ..self }
    }

    pub fn is_of_side_band(&self) -> bool {
        self.model_uri.as_deref() == Some(SIDE_BAND_URI)
    }

    /// For a [`Kind::Begin`] or [`Kind::End`], the name of its span.
    pub fn span_name(&self) -> Option<&str> {
        matches!(self.kind, Kind::Begin | Kind::End).then(|| self.span.as_deref().unwrap_or(&self.name))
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
