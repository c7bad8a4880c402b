//! Where events start and end in a thread's file.

use tracemill_core::{ByteOrder, MAX_EVENT_BYTES};

/// Flags and size, three code letters, and the clock.
pub const HEAD: usize = 12;
/// The same, and the size of a jumbo event's data.
pub const JUMBO_HEAD: usize = HEAD + 4;
/// The size of the largest event that is no jumbo.
pub const MAX_NORMAL: usize = HEAD + 16;
/// The first byte of a jumbo event.
pub const JUMBO: u8 = 0x13;
/// Since libovni 1.0 a file starts with this and a 32-bit version.
pub const MAGIC: &[u8] = b"ovni";
pub const FILE_HEADER: usize = 8;
/// A step of the clock up to this long, about 18 minutes, is too ordinary to deserve a second look.
pub const ORDINARY_STEP: u64 = 1 << 40;

/// The start of an event, or of bytes that could be one.
#[derive(Debug, Clone, Copy)]
pub struct Head {
    pub code: [u8; 3],
    pub clock: u64,
    /// Of the whole event, in bytes.
    pub size: usize,
}

impl Head {
    /// The head that starts `bytes`, if it is whole and its flags are possible. Blank memory is no head.
    pub fn parse(order: ByteOrder, bytes: &[u8]) -> Option<Self> {
        let (_, size) = extent(order, bytes)?;
        let head = bytes.first_chunk::<HEAD>()?;
        let code = [head[1], head[2], head[3]];
        (code != [0; 3]).then(|| Self { code, clock: order.read::<8>(head, 4), size })
    }

    /// Whether its code is ASCII, as those of all programming models are.
    pub fn is_legible(self) -> bool {
        is_legible(&self.code)
    }

    /// Whether it has a legible code and comes an ordinary step after the time `last`.
    pub fn is_ordinary(self, last: Option<u64>) -> bool {
        self.is_legible() && last.is_some_and(|last| self.clock.wrapping_sub(last) <= ORDINARY_STEP)
    }
}

/// Where an event's payload starts and where the event ends, if its flags are possible. A jumbo event needs 16 bytes.
#[inline(always)]
pub fn extent(order: ByteOrder, event: &[u8]) -> Option<(usize, usize)> {
    match *event.first()? {
        size @ 0..16 => Some((HEAD, HEAD + usize::from(size) + usize::from(size > 0))),
        JUMBO => {
            let size = event.get(HEAD..JUMBO_HEAD).map_or(0, |size| order.read::<4>(size, 0) as usize);
            (size <= MAX_EVENT_BYTES).then_some((JUMBO_HEAD, JUMBO_HEAD + size))
        }
        _ => None,
    }
}

/// Whether `bytes`, however few, start with possible flags and a legible code.
pub fn starts_like_event(bytes: &[u8]) -> bool {
    match bytes {
        [0..16 | JUMBO, rest @ ..] => is_legible(&rest[..rest.len().min(3)]),
        _ => false,
    }
}

pub fn is_legible(code: &[u8]) -> bool {
    code.iter().all(|byte| (b' '..=b'~').contains(byte))
}
