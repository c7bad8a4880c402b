//! From the bytes of a packet to events. These are the hot loops; they touch no file and pass no verdict on damage.
//!
//! `machine` runs compiled steps, and `gather` takes four fields at once. `decoder` drives them from event to event,
//! and stops at whatever fails or alarms its `guard`, for its caller to judge. `cache` shares decoders among a
//! trace's streams.

pub mod cache;
pub mod decoder;
mod gather;
pub mod guard;
pub mod machine;
