//! Events and results as tables: Arrow's record batches, and Parquet's files. `docs/tables.md` has the columns.
//!
//! This follows Arrow's own versions, so it is no part of the stable API.
#![allow(missing_docs)]

mod analysed;
mod arrays;
mod catalog;
mod causes;
mod column;
mod counters;
mod dictionary;
mod events;
mod filler;
mod limits;
mod nulls;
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
mod types;

pub use self::catalog::{EVENTS, SPANS, Tables};
pub use self::part::Part;
pub use self::reader::{Projection, Reader};
