//! Gives addresses their functions and source lines, for tracemill. Programs use the `tracemill` crate instead.
//!
//! A [`Finder`] finds the [`Binary`] that a trace speaks of, with its separate debug file if it has one. That gives the
//! [`Function`] at an address, and the functions inlined there. [`Kallsyms`] does so for Linux itself, and
//! [`babeltrace`] gives the texts of babeltrace2's `--debug-info`, which follow rules of their own.
//!
//! Paths come from traces, so only regular files are opened. They are read and not mapped, and nothing is fetched.

pub mod babeltrace;
mod binary;
mod demangle;
mod dwarf;
mod finder;
mod frames;
mod functions;
mod kallsyms;
mod object_file;
mod short;
mod symbols;

pub use binary::{Binary, Function};
pub use demangle::demangle;
pub use finder::{Finder, SYMBOLS, Wanted};
pub use kallsyms::Kallsyms;
pub use object_file::{DebugLink, ObjectFile, Parsed, is_object};
pub use short::short_name;
pub use symbols::Symbols;
