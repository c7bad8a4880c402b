//! The header of every record: its type in 32 bits, flags in 16, and its whole size in 16.

use tracemill_core::ByteOrder;

pub const HEADER: usize = 8;
pub const MAX_RECORD: usize = 1 << 16;

/// The kernel's types.
pub const MMAP: u32 = 1;
pub const LOST: u32 = 2;
pub const COMM: u32 = 3;
pub const EXIT: u32 = 4;
pub const THROTTLE: u32 = 5;
pub const FORK: u32 = 7;
pub const SAMPLE: u32 = 9;
pub const MMAP2: u32 = 10;
pub const LOST_SAMPLES: u32 = 13;
pub const SWITCH: u32 = 14;
pub const SWITCH_CPU_WIDE: u32 = 15;
pub const CALLCHAIN_DEFERRED: u32 = 22;
/// perf's own, which have no trailer.
pub const ATTRIBUTE: u32 = 64;
pub const TRACING_DATA: u32 = 66;
pub const BUILD_ID: u32 = 67;
pub const AUXTRACE: u32 = 71;
pub const THREAD_MAP: u32 = 73;
pub const STAT: u32 = 76;
pub const EVENT_UPDATE: u32 = 78;
pub const FEATURE: u32 = 80;
pub const COMPRESSED: u32 = 81;
pub const COMPRESSED2: u32 = 83;

#[derive(Clone, Copy)]
pub struct Header {
    pub ty: u32,
    flags: u16,
    pub size: usize,
}

impl Header {
    #[inline(always)]
    pub fn read(bytes: &[u8], order: ByteOrder) -> Option<Self> {
        let header = bytes.first_chunk::<HEADER>()?;
        Some(Self {
            ty: order.read::<4>(header, 0) as u32,
            flags: order.read::<2>(header, 4) as u16,
            size: order.read::<2>(header, 6) as usize,
        })
    }

    /// A few types past the known ones are taken for those of a later version.
    #[inline(always)]
    pub fn is_plausible(self) -> bool {
        self.size >= HEADER && matches!(self.ty, 1..32 | ATTRIBUTE..96)
    }

    /// The meaning of the top three flags depends on the type.
    pub fn has_flag(self, bit: u32) -> bool {
        self.flags >> bit & 1 == 1
    }
}

/// Of a mapping: it has no code. Of a fork: perf made the record up. Of a switch: the thread leaves.
pub const IS_DATA: u32 = 13;
pub const IS_MADE_UP: u32 = 13;
pub const LEAVES: u32 = 13;
/// Of a mapping: it has its build id. Of a switch: the thread could have gone on.
pub const HAS_BUILD_ID: u32 = 14;
pub const IS_PREEMPTED: u32 = 14;
/// Of lost samples: the user's filter dropped them. Of a build id: its size is given.
pub const IS_FILTERED: u32 = 15;
pub const HAS_SIZE: u32 = 15;
