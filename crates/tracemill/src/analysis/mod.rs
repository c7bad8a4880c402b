//! What events mean.

pub mod spans;
