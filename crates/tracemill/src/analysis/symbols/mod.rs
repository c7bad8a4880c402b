//! The functions at a trace's addresses.
//!
//! A first, quick reading gathers the [`Mappings`] of every process over time. So a function has its name even before
//! the state dump that tells of its binary, and neither a selection nor a checkpoint can change that. The
//! [`Symbolizer`] then finds each binary when an address first falls in it.

mod calls;
pub mod debug_info;
mod mappings;
mod namesakes;
mod process;
mod remembered;
pub mod samples;
mod symbolizer;

pub use self::calls::CallNamer;
pub use self::symbolizer::Symbolizer;
