//! From a trace class to what decoding needs, so that no event costs a walk of its type or a look-up by name.
//!
//! `links` ties each length and selector to its source, and `lower` gives the types that sinks see. `plan` compiles
//! field types to flat steps. `schema` holds all of that for one trace, with the `quirks` of its tracer.

pub mod links;
mod lower;
pub mod plan;
pub mod quirks;
pub mod schema;
