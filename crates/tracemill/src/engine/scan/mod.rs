//! One reading of a trace is a [`Job`]. [`Job::fold`] takes batches in any order; [`Job::map_runs`] and [`Events`]
//! merge them by time into [`Run`]s. A [`Bookmark`] is a place in that order from which another job can go on.

mod ahead;
mod bookmark;
mod events;
mod feed;
mod fold;
pub mod gate;
mod job;
mod loan;
mod lock;
mod losses;
mod merge;
mod pipeline;
mod run;
#[cfg(test)]
mod tests;
mod threads;
mod tournament;

#[cfg(feature = "arrow")]
pub use self::ahead::Ahead;
pub use self::bookmark::Bookmark;
pub use self::events::Events;
pub use self::job::{Job, Needs};
pub use self::lock::lock;
#[cfg(feature = "arrow")]
pub use self::merge::RUN_EVENTS;
pub use self::run::{Described, Descriptions, Passage, Run, Slice};
pub use self::threads::on_threads;
