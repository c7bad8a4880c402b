//! The file header, and the first bytes of FDR records.

use tracemill_core::ByteOrder;

pub const HEADER: usize = 32;
/// The bytes of an FDR metadata record, and of a function record.
pub const METADATA: usize = 16;
pub const FUNCTION: usize = 8;
/// Storage fails in whole sectors of this size.
pub const SECTOR: u64 = 512;

/// The kinds of metadata record.
pub mod kind {
    pub const NEW_BUFFER: u8 = 0;
    pub const END_OF_BUFFER: u8 = 1;
    pub const NEW_CPU: u8 = 2;
    pub const TSC_WRAP: u8 = 3;
    pub const WALL_TIME: u8 = 4;
    pub const CUSTOM: u8 = 5;
    pub const ARGUMENT: u8 = 6;
    pub const EXTENTS: u8 = 7;
    pub const TYPED: u8 = 8;
    pub const PID: u8 = 9;
}

/// The actions of a function record.
pub mod action {
    pub const ENTRY: u32 = 0;
    pub const EXIT: u32 = 1;
    pub const TAIL_EXIT: u32 = 2;
    pub const ENTRY_WITH_ARGS: u32 = 3;
}

#[derive(Clone, Copy, PartialEq)]
pub struct Header {
    pub order: ByteOrder,
    pub version: u16,
    pub is_fdr: bool,
    pub frequency: u64,
    pub buffer_size: u64,
}

impl Header {
    /// A log has no magic number, so this checks all that is usually so of one.
    pub fn parse(head: &[u8]) -> Option<Self> {
        [ByteOrder::Little, ByteOrder::Big].into_iter().filter(|_| head.len() >= HEADER).find_map(|order| {
            let version = order.read::<2>(head, 0);
            let mode = order.read::<2>(head, 2);
            let frequency = order.read::<8>(head, 8);
            let header = Self {
                order,
                version: version as u16,
                is_fdr: mode == 1,
                frequency,
                buffer_size: order.read::<8>(head, 16),
            };
            let first = head.get(HEADER..HEADER + 4);
            let starts_well = match first {
                Some(first) if header.is_fdr => matches!(header.kind(first[0]), Some(kind::NEW_BUFFER | kind::EXTENTS)),
                Some(first) => order.read::<2>(first, 0) == 0 && first[3] <= 3 && frequency >= 1_000_000,
                None => frequency > 0,
            };
            // A log whose first buffer is damaged is still known by its round buffer size.
            let is_usual =
                header.is_fdr && version <= 5 && frequency >= 1_000_000 && (64..1 << 32).contains(&header.buffer_size);
            ((1..=255).contains(&version) && mode <= 1 && frequency < 1 << 40 && (starts_well || is_usual))
                .then_some(header)
        })
    }

    pub fn has_pid(self) -> bool {
        self.version >= 3
    }

    /// The kind of the record that starts with this byte, if it is a metadata record.
    #[inline(always)]
    pub fn kind(self, first: u8) -> Option<u8> {
        if self.order == ByteOrder::Big {
            (first >= 0x80).then_some(first & 0x7F)
        } else {
            (first & 1 == 1).then_some(first >> 1)
        }
    }

    /// The first byte of a metadata record.
    pub fn first_byte(self, kind: u8) -> u8 {
        if self.order == ByteOrder::Big { 0x80 | kind } else { kind << 1 | 1 }
    }
}
