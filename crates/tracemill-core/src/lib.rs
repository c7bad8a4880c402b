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
mod event;
mod format;
mod input;
mod labels;
mod layout;
mod note;
mod owned;
mod per_class;
mod position;
mod reached;
mod settings;
mod sink;
mod slots;
mod sorter;
mod source;
mod trace;
mod types;
mod value;

pub use batch::{Batch, Extra, Peak, Record};
pub use class::{Catalog, ClassId, EventClass, Kind, SourceLookup};
pub use clock::{Clock, Identity, Landmarks, Nanos, Rounding, Scale, TimeRange};
pub use event::Event;
pub use format::{Format, Found, Opening, Ownership, Writing};
pub use input::{FileId, Input, Window, head_of};
pub use labels::{Label, Labels, RangeIndex};
pub use layout::{Keys, Layout, Locator, Scope};
pub use note::{Note, NoteKind};
pub use owned::OwnedEvent;
pub use per_class::{ClassMap, PerClass};
pub use position::Position;
pub use reached::{Arrival, Counters, Reached};
pub use settings::{Setting, Settings, Takes};
pub use sink::{Appender, Material, Omissions, Placement, Prepared, Sink, StreamSink, ThreadIds, summary};
pub use slots::Slots;
pub use sorter::{SortKey, Sorter};
pub use source::{Scan, Segment, Segments, Source, Started, Stream};
pub use trace::{EnvValue, SourceId, StreamId, StreamInfo, TraceInfo};
pub use tracemill_base::{ByteOrder, Cause, Error, ErrorKind, MAX_EVENT_BYTES, Result, held, text};
pub use types::{Array, Choice, Form, Int, Member, Shown, Type, Variant};
pub use value::{Enumerated, Fields, Items, Value, WideInt};
