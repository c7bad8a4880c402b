//! Receives traces over TCP and UDP, for tracemill. Programs use the `tracemill` crate instead.
//!
//! A [`Collector`] reads what `tracemill-wire` sends, in `tcp` or `udp`, and keeps it in a `store`. Over UDP, tallies
//! tell it what was sent, and it writes what is missing into a packet's head. `live` is a client of LTTng's relay daemon.

mod collected;
mod collector;
pub mod live;
pub mod store;
mod tcp;
mod udp;

pub use self::collected::Collected;
pub use self::collector::Collector;
