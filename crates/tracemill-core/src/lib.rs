//! What every format and every sink of tracemill agree on. Programs use the `tracemill` crate instead.
//!
//! A [`Format`] opens a [`Source`], which has [`Stream`]s. A stream is cut into [`Segment`]s that decode
//! independently, each into [`Batch`]es. A batch holds one [`Record`] for each event and the events' values as flat
//! 64-bit slots; the event's [`EventClass`] says what the slots mean. Whatever is not an event (loss, damage, a
//! quirk) is a [`Note`]. A [`Sink`] writes events in some format.

mod batch;
mod class;
mod clock;
pub mod cpu;
mod error;
mod input;
mod labels;
mod layout;
mod marks;
mod note;
mod pairing;
mod sink;
mod sorter;
mod source;
mod sync;
pub mod text;
mod types;
mod value;

pub use batch::{Batch, Event, Extra, Peak, Record, Slots};
pub use class::{Catalog, ClassId, ClassMap, EnvValue, EventClass, Kind, PerClass, TraceInfo};
pub use clock::{Clock, Identity, Nanos, Rounding, Scale, TimeRange};
pub use error::{Error, ErrorKind, Result};
pub use input::{ByteOrder, FileId, Input, Window};
pub use labels::{Label, Labels, RangeIndex};
pub use layout::{Keys, Layout, Locator, Scope};
pub use marks::{Counters, Mark, Marks};
pub use note::{Note, NoteKind};
pub use pairing::{Lane, Pairing, SpanName};
pub use sink::{Appender, Material, Omissions, Sink, StreamSink, ThreadIds, summary};
pub use sorter::{SortKey, Sorter};
pub use source::{Format, Found, Opening, Scan, Segment, Segments, Source, Stream, StreamInfo};
pub use sync::held;
pub use types::{Array, Choice, Form, Int, Member, Shown, Type, Variant};
pub use value::{Enumerated, Fields, Items, Value, WideInt};

/// The most bytes that one event may take in any format.
pub const MAX_EVENT_BYTES: usize = 256 << 20;
