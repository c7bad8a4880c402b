//! Reads, converts and queries binary traces: CTF (LTTng, barectf, Zephyr, perf, ROS 2), LLVM XRay, ovni and Heph.
//!
//! A [`Trace`] is any number of inputs, of any formats, merged into one timeline. [`Options`] say how to open it, and
//! a [`Selection`] narrows it. Each job reads it anew, and ends with an [`Outcome`] that lists loss and damage.
//!
//! ```
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
//! use tracemill::{Selection, Trace};
//!
//! let trace = Trace::open("examples/shop")?.select(&Selection::new().event("shop:order_end"))?;
//! let (mut events, mut total) = (trace.events(), 0);
//! while let Some(event) = events.next()? {
//!     total += event.field("cents").and_then(|cents| cents.as_u64()).unwrap_or(0);
//! }
//! assert!(total > 0 && !events.outcome().is_damaged());
//! # Ok::<(), tracemill::Error>(())
//! ```

#![deny(missing_docs)]

mod archive;
mod convert;
mod discover;
mod follow;
mod formats;
mod info;
mod options;
mod outcome;
mod output;
mod print;
mod scan;
mod select;
mod send;
mod spans;
mod stats;
mod table;
#[cfg(feature = "arrow")]
#[doc(hidden)]
pub mod tables;
#[doc(hidden)]
pub mod temporary;
mod trace;
mod zone;

pub use convert::{ConvertOptions, Target};
pub use info::Info;
pub use options::Options;
pub use outcome::Outcome;
pub use print::{PrintFormat, PrintOptions, TimeStyle};
pub use scan::Events;
pub use select::{Selection, parse_duration};
pub use spans::{Account, AccountOptions, Row, SortBy, SpanOptions, Stacks};
pub use stats::Stats;
pub use trace::Trace;
pub use tracemill_core::ByteOrder;
pub use tracemill_core::{
    Enumerated, Error, ErrorKind, Event, Fields, Items, Kind, Nanos, Note, NoteKind, Result, Value, WideInt,
};
pub use tracemill_ctf::{Checksum, Compression};
pub use tracemill_net::{Collected, Collector};
