//! The sizes and steps of time by which events are told from noise.

/// A time is told from noise only if it has this many bits.
pub const TELLING_BITS: u32 = 16;
/// Data that fails within this many events casts doubt on the first of them.
pub const RUN: usize = 8;
/// How many events are decoded to judge one.
pub const LOOK_AHEAD: usize = 32;
/// This much blank memory is no event once the clock has started, and this much even before.
pub const BLANK_BYTES: u64 = 32;
pub const SECTOR_BYTES: u64 = 512;
/// Steps of a 64-bit time, in cycles. At 1 GHz they are 17 ms, a minute, 20 hours and two years.
pub const JITTER: u64 = 1 << 24;
pub const PAUSE: u64 = 1 << 36;
pub const LONG_PAUSE: u64 = 1 << 46;
pub const WILD: u64 = 1 << 56;
