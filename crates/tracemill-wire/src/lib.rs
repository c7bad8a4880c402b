//! How traces travel, for tracemill. Programs use the `tracemill` and `tracemill-tracer` crates instead.
//!
//! [`heph`] packets travel bare. CTF travels in [`frame`]s, which a [`Sender`] writes. Over UDP, a [`tally`] tells the
//! collector what was sent, so that it can write what is missing into a packet's [`head`].
//!
//! Every traced program links this, so it takes no further dependency.

mod endpoint;
pub mod frame;
pub mod head;
pub mod heph;
mod sender;
pub mod tally;

pub use self::endpoint::Endpoint;
pub use self::frame::{DATAGRAM_PAYLOAD, Packet};
pub use self::sender::{MAX_HEPH_BYTES, Sender, first_to_answer, is_wait};
