//! Reads, converts and queries binary traces: CTF (LTTng, barectf, Zephyr, ROS 2), perf.data, trace.dat, LLVM XRay,
//! ovni and Heph.
//!
//! A [`Trace`] is any number of inputs, of any formats, merged into one timeline. [`Options`] say how to open it, and
//! a [`Selection`] narrows it. Each job reads it anew, and ends with an [`Outcome`] that lists loss and damage.
//!
//! | To | Use |
//! |---|---|
//! | read events | [`Trace::events`], with [`Trace::field`] and [`Trace::schema`] |
//! | see where the time went | [`Trace::spans`], [`Trace::account`], [`Trace::stacks`], [`Trace::graph`], [`Trace::open_spans`] |
//! | see why it was slow | [`Trace::explain`], [`Trace::thread_times`], [`Trace::ros`] |
//! | write another format | [`Trace::convert`], or [`TraceWriter`] for a program's own events |
//! | watch or stop a job | [`JobControl`] |
//!
//! These cargo features are on by default:
//!
//! | Feature | Gives |
//! |---|---|
//! | `codecs` | Archives in xz and bzip2; the compression, encryption and checksums of CTF proposal 1.6 |
//! | `arrow`, `parquet` | Tables, and [`Target::Parquet`] |
//! | `viewer` | What `tracemill view` serves |
//!
//! ```
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
//! use tracemill::{Selection, Trace};
//!
//! let trace = Trace::open("examples/shop")?.select(&Selection::new().event("shop:order_end"))?;
//! let mut events = trace.events();
//! let mut total = 0;
//! while let Some(event) = events.next()? {
//!     total += event.field("cents").and_then(|cents| cents.as_u64()).unwrap_or(0);
//! }
//! assert!(total > 0 && !events.outcome().is_damaged());
//! # Ok::<(), tracemill::Error>(())
//! ```

#![deny(missing_docs)]
// The index and the analyses have parts that only a feature uses. The default build finds what nothing uses.
#![cfg_attr(not(all(feature = "viewer", feature = "parquet")), allow(dead_code, unused_imports))]

// Most of it is reachable only through `internal`.
#[allow(missing_docs)]
mod analysis;
mod engine;
mod facade;
mod output;

pub use analysis::kind::SpanKind;
pub use analysis::results::Ending;
pub use analysis::schedule::ThreadState;
pub use analysis::spans::SpanOptions;
pub use engine::control::JobControl;
pub use engine::field::Field;
pub use engine::options::Options;
pub use engine::outcome::Outcome;
pub use engine::scan::Events;
pub use engine::select::{Selection, parse_duration};
#[doc(hidden)]
pub use engine::temporary;
pub use engine::trace::Trace;
pub use facade::convert::{ConvertOptions, Target};
pub use facade::instrumentation::{InstrumentationMap, InstrumentedFunction};
#[doc(hidden)]
pub use facade::internal;
pub use facade::schema::{EventType, FieldType, NamedType};
pub use facade::writer::{Datum, EventTypeId, NewEvent, TraceWriter};
pub use output::account::{
    Account, AccountFormat, AccountOptions, CompactAccount, GrowthLimits, Regression, Row, SortBy,
};
pub use output::explain::{Cause, Child, ExplainOptions, Explanation, Explanations};
pub use output::graph::{Graph, GraphEdge};
pub use output::info::Info;
pub use output::print::{DebugInfoOptions, PrintFormat, PrintOptions, TimeStyle};
pub use output::ros::{CallbackRow, RosSummary, Spread, TopicRow};
pub use output::spans::{OpenSpans, Span, Spans};
pub use output::stacks::{StackOptions, Stacks};
pub use output::stats::Stats;
#[cfg(feature = "arrow")]
#[doc(hidden)]
pub use output::tables;
pub use output::threads::{ThreadOptions, ThreadOrder, ThreadRow, ThreadTimes, ThreadsBy};
pub use tracemill_core::{
    ByteOrder, Enumerated, Error, ErrorKind, Event, Fields, Items, Kind, Nanos, Note, NoteKind, Result, Value, WideInt,
};
pub use tracemill_ctf::{Checksum, Compression};
pub use tracemill_net::{Collected, Collector};
