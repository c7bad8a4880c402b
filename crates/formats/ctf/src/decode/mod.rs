//! From the bytes of a packet to events. These are the hot loops; they touch no file and pass no verdict on damage.
//!
//! `machine` runs compiled steps, and `gather` takes four fields at once. `decoder` drives them from event to event,
//! and stops at whatever looks wrong, for its caller to judge.

pub mod decoder;
pub mod gather;
pub mod machine;
