//! Which events or results a job gives.
//!
//! A [`Selection`] is resolved against a trace to [`Criteria`]. A job that gives events applies those to each batch. A
//! job that gives results reads everything, and asks a [`Picker`].

mod criteria;
mod expression;
pub mod names;
mod picker;
mod predicate;
mod resolve;
mod selection;
mod time;

pub use self::criteria::{Criteria, Pattern, Sieve};
pub use self::picker::{Pick, Picker};
pub use self::resolve::{check_syntax, resolve};
pub use self::selection::Selection;
pub use self::time::parse_duration;
