//! The viewer and the report: one page, which asks a [`Viewer`] or has a report's data in it.
//!
//! `web/protocol.js` says what the page asks and is told. Each answer has a module here.

mod answer;
mod details;
mod events;
mod figures;
mod finder;
mod overview;
mod page;
mod query;
mod report;
mod rows;
mod session;
mod viewer;
mod why;
mod window;

pub use self::page::page;
pub use self::query::Query;
pub use self::viewer::Viewer;
