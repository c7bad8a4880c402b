//! Finds, opens, selects and merges traces. It knows no format but through the [registry], and no meaning of events.
//!
//! [`open`] turns paths into a [`Trace`](trace::Trace), and [`select`] narrows it. Each reading of it is a job of
//! [`scan`], or of [`follow`] while it grows.

mod align;
pub mod archive;
pub mod control;
pub mod discover;
pub mod field;
pub mod follow;
pub mod inlet;
pub mod open;
pub mod options;
pub mod outcome;
pub mod paths;
pub mod registry;
pub mod scan;
pub mod select;
pub mod spool;
pub mod survey;
pub mod temporary;
pub mod trace;
pub mod zone;
