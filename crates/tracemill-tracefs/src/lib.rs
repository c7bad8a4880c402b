//! The Linux kernel's event formats, which perf.data and trace.dat both carry. Programs use the `tracemill` crate instead.
//!
//! A [`Cursor`] reads the [`TracingData`] at the head of a recording. That has an [`EventFormat`] for each kind of
//! record, parsed from the text in tracefs. A [`Tracepoint`] is a format compiled to decode records, with the help of the
//! [`KernelNames`] for addresses.

mod cursor;
mod format;
mod marker;
mod names;
mod tracepoint;
mod tracing_data;

pub use self::cursor::{Cursor, invalid, until_nul};
pub use self::format::{EventFormat, Field};
pub use self::names::KernelNames;
pub use self::tracepoint::{Target, Tracepoint, hexadecimal};
pub use self::tracing_data::{Machine, PageLayout, Preamble, TracingData};
