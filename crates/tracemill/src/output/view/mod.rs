//! The viewer and the report: one page, which asks a [`Viewer`] or has a report's data in it.
//!
//! `web/protocol.js` says what the page asks and is told. Each answer has a module here.

mod answer;
#[cfg(feature = "viewer")]
mod details;
#[cfg(feature = "viewer")]
mod events;
mod figures;
#[cfg(feature = "viewer")]
mod finder;
mod overview;
mod page;
#[cfg(feature = "viewer")]
mod query;
mod report;
mod rows;
#[cfg(feature = "viewer")]
mod session;
#[cfg(feature = "viewer")]
mod viewer;
#[cfg(feature = "viewer")]
mod why;
#[cfg(feature = "viewer")]
mod window;

#[cfg(feature = "viewer")]
pub use self::page::page;
#[cfg(feature = "viewer")]
pub use self::query::Query;
#[cfg(feature = "viewer")]
pub use self::viewer::Viewer;
