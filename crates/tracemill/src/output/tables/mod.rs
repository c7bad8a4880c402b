//! Events as Arrow record batches, for the Python package and for Parquet. `docs/tables.md` has the columns.
//!
//! This follows Arrow's own versions, so it is no part of the stable API.
#![allow(missing_docs)]

mod analysed;
mod catalog;
mod causes;
mod column;
mod counters;
mod events;
mod limits;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
mod part;
mod reader;
mod records;
mod schedule;
mod shape;
mod spans;
#[cfg(test)]
mod tests;

pub use self::catalog::{EVENTS, SPANS, Tables};
pub use self::part::Part;
pub use self::reader::Reader;
