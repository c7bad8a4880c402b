//! From a trace class to what decoding needs, so that no event costs a walk of its type or a look-up by name.
//!
//! `metadata_file` has a file parsed, and `links` then ties each length and selector to its source. `lower` gives the
//! types that sinks see. `plan` compiles field types to flat steps, with a `load` for each field of fixed size and a
//! `group` for up to four of them. `schema` holds all of that for one trace, with the `quirks` of its tracer.

pub mod group;
pub mod links;
pub mod load;
mod lower;
pub mod metadata_file;
pub mod plan;
pub mod quirks;
pub mod schema;
