//! The analysis that pairs events into spans.
//!
//! [`Rules`] say what each class does: by the user's words, or by a producer's. [`Spans`] applies that to one stack of
//! open spans for each track. A half that has no other is counted, never guessed at. The spans of an ovni trace
//! follow the states that its events are replayed into. Async spans are paired in `tasks`, and related in `family`.

mod analysis;
mod family;
mod frame;
mod gaps;
mod options;
mod rules;
mod stacks;
mod stretches;
mod tasks;
#[cfg(test)]
mod tests;
mod work;

pub use self::analysis::Spans;
pub use self::family::Cover;
pub use self::options::SpanOptions;
pub use self::rules::{Rules, advise_rules};
