//! Everything that is written. Each module takes events from the engine, or results from the analyses.

pub mod account;
mod check;
pub mod copy;
pub mod destination;
pub mod explain;
pub mod follow;
pub mod graph;
pub mod index;
pub mod info;
pub mod messages;
pub mod paraver;
pub mod print;
pub mod profiles;
mod protobuf;
pub mod record;
pub mod ros;
mod short_names;
mod slab;
pub mod spans;
mod spool;
pub mod stacks;
pub mod stats;
#[cfg(feature = "arrow")]
pub mod tables;
pub mod text_table;
pub mod threads;
pub mod timeline;
pub mod view;
