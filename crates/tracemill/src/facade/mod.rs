//! What joins the layers: the list of formats, and the calls that choose among them.

pub mod convert;
mod follow;
pub mod formats;
pub mod instrumentation;
pub mod internal;
pub mod live;
pub mod schema;
mod select;
mod send;
#[cfg(feature = "viewer")]
pub mod viewer;
pub mod writer;
