//! The little that tracemill's readers and its tracer share. Programs use `tracemill` and `tracemill-tracer` instead.
//!
//! Every traced program links this, so it takes no further dependency.

mod byte_order;
mod error;
mod sync;
pub mod text;

pub use byte_order::ByteOrder;
pub use error::{Cause, Error, ErrorKind, Result};
pub use sync::held;

/// The most bytes that one event may take in any format.
pub const MAX_EVENT_BYTES: usize = 256 << 20;
