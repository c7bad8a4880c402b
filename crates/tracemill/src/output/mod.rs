//! Everything that is written.

pub mod account;
pub mod destination;
pub mod info;
pub mod print;
pub mod report;
pub mod stacks;
pub mod stats;
#[cfg(feature = "arrow")]
pub mod tables;
pub mod text_table;
pub mod timeline;
