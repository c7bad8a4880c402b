//! Tells a pipe that carries a stored trace from one whose events are happening.

use std::time::{Duration, Instant};

/// An input is slow if it gives fewer bytes in such a time.
const WINDOW: Duration = Duration::from_millis(60);
const WINDOW_BYTES: u64 = 256 << 10;

#[derive(Default)]
pub struct Pace {
    /// When the window began, and the size then. The first begins with the first byte.
    window: Option<(Instant, u64)>,
    is_slow: bool,
}

impl Pace {
    /// `size` is how many bytes have come so far.
    pub fn is_slow(&mut self, size: u64) -> bool {
        match self.window {
            None if size > 0 => self.window = Some((Instant::now(), 0)),
            Some((start, before)) if start.elapsed() >= WINDOW => {
                self.is_slow = size - before < WINDOW_BYTES;
                self.window = Some((Instant::now(), size));
            }
            _ => {}
        }
        self.is_slow
    }
}
