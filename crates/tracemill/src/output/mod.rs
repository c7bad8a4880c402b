//! Everything that is written. Each module takes events from the engine, or results from the analyses.

pub mod account;
mod check;
pub mod copy;
pub mod destination;
pub mod follow;
pub mod info;
pub mod print;
mod report;
mod slab;
pub mod spans;
pub mod stacks;
pub mod stats;
#[cfg(feature = "arrow")]
pub mod tables;
mod text_table;
pub mod timeline;
