//! A `perf_event_attr`: what was sampled, and which parts each of its samples has.

use std::ops::Range;

use tracemill_core::ByteOrder;

/// The bits of `sample_type`.
pub mod part {
    pub const IP: u64 = 1;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const WEIGHT: u64 = 1 << 14;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const IDENTIFIER: u64 = 1 << 16;
    pub const REGS_INTR: u64 = 1 << 18;
    pub const AUX: u64 = 1 << 20;
    pub const WEIGHT_STRUCT: u64 = 1 << 24;
}
use part::*;

/// The words that begin a sample, and those that end any other record, in their order.
const HEAD: [u64; 9] = [IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD];
const TRAILER: [u64; 6] = [TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER];
/// The parts that come before the others, and whose sizes are all checked.
const USUAL: u64 = (BRANCH_STACK - 1) | IDENTIFIER;

const SOFTWARE: u32 = 1;
const TRACEPOINT: u32 = 2;
const DUMMY: u64 = 9;
/// The bytes that have all the members that are read.
const KNOWN_BYTES: usize = 96;
const HARDWARE_NAMES: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE_NAMES: [&str; 12] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
];

pub struct Attribute {
    ty: u32,
    config: u64,
    /// Where samples do not have their own; zero for an event that is only counted.
    pub period: u64,
    pub parts: u64,
    read_format: u64,
    /// Whether its other records end with a trailer.
    has_trailers: bool,
    pub records_switches: bool,
    /// Whether new threads get counters of their own, under the same id.
    pub is_inherited: bool,
    /// The id of its system clock, if it has one.
    pub clock: Option<u64>,
    branch_format: u64,
    user_registers: usize,
    pub name: Option<String>,
    /// Where a sample has each of these, from the start of its record, or zero.
    pub head: Places,
    /// How far before the end of another record each is, or zero.
    trailer: Places,
    head_bytes: usize,
    trailer_bytes: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Places {
    pub id: usize,
    pub ip: usize,
    pub thread: usize,
    pub time: usize,
    pub address: usize,
    pub cpu: usize,
    pub period: usize,
}

/// Where a sample's parts of varying size are in its record.
#[derive(Default)]
pub struct Body {
    pub counts: Range<usize>,
    pub chain: Range<usize>,
    pub raw: Range<usize>,
    /// Where the parts begin that few samples have.
    pub rest: usize,
}

/// Where a sample has these, or zero.
#[derive(Default)]
pub struct Rest {
    pub weight: usize,
    pub data_source: usize,
}

/// Where each counter of a sample has its value and its id.
pub struct Count {
    pub value: usize,
    pub id: Option<usize>,
}

impl Attribute {
    /// Older ones are shorter, and lack what came later.
    pub fn parse(bytes: &[u8], order: ByteOrder) -> Self {
        let mut known = [0; KNOWN_BYTES];
        let length = bytes.len().min(KNOWN_BYTES);
        known[..length].copy_from_slice(&bytes[..length]);
        let word = |at| order.read::<8>(&known, at);
        // C fills bit fields from the top on a big-endian machine.
        let flags = if order == ByteOrder::Big { word(40).reverse_bits() } else { word(40) };
        let parts = word(24);
        let bytes_of = |words: &[u64]| 8 * words.iter().filter(|&&part| parts & part != 0).count();
        let place = |words: &[u64], part| words.iter().position(|&other| other == part).filter(|_| parts & part != 0);
        let in_head = |part| place(&HEAD, part).map_or(0, |index| 8 + bytes_of(&HEAD[..index]));
        let in_trailer = |part| place(&TRAILER, part).map_or(0, |index| bytes_of(&TRAILER[index..]));
        Self {
            ty: order.read::<4>(&known, 0) as u32,
            config: word(8),
            period: word(16),
            parts,
            read_format: word(32),
            has_trailers: flags >> 18 & 1 == 1,
            records_switches: flags >> 26 & 1 == 1,
            is_inherited: flags >> 1 & 1 == 1,
            clock: (flags >> 25 & 1 == 1).then(|| order.read::<4>(&known, 92)),
            branch_format: word(72),
            user_registers: word(80).count_ones() as usize,
            name: None,
            head: Places::new(parts, in_head),
            trailer: Places::new(parts, in_trailer),
            head_bytes: 8 + bytes_of(&HEAD),
            trailer_bytes: bytes_of(&TRAILER),
        }
    }

    #[inline(always)]
    pub fn has(&self, part: u64) -> bool {
        self.parts & part != 0
    }

    /// The id of its format, if it is a tracepoint.
    pub fn tracepoint(&self) -> Option<u64> {
        (self.ty == TRACEPOINT).then_some(self.config)
    }

    /// perf adds such an event to carry the side band.
    pub fn is_dummy(&self) -> bool {
        self.ty == SOFTWARE && self.config == DUMMY
    }

    /// For a file that has lost the names.
    pub fn usual_name(&self) -> String {
        let known: &[&str] = match self.ty {
            0 => &HARDWARE_NAMES,
            SOFTWARE => &SOFTWARE_NAMES,
            TRACEPOINT => return format!("tracepoint:{}", self.config),
            _ => &[],
        };
        let name = usize::try_from(self.config).ok().and_then(|index| known.get(index));
        name.map_or_else(|| format!("event:{}:{:#x}", self.ty, self.config), |&name| name.into())
    }

    /// Where a record that is no sample has its trailer's words, and where that begins. `None` if it is too short.
    pub fn trailer_in(&self, size: usize) -> Option<(Places, usize)> {
        if !self.has_trailers {
            return Some((Places::default(), size));
        }
        let start = size.checked_sub(self.trailer_bytes).filter(|&start| start >= 8)?;
        let place = |before_end| if before_end == 0 { 0 } else { size - before_end };
        let Places { id, thread, time, cpu, .. } = self.trailer;
        Some((
            Places { id: place(id), thread: place(thread), time: place(time), cpu: place(cpu), ..Places::default() },
            start,
        ))
    }

    /// `None` if the record has another size than its parts.
    #[inline(always)]
    pub fn body(&self, record: &[u8], order: ByteOrder) -> Option<Body> {
        let mut body = Body::default();
        let mut at = self.head_bytes;
        if self.has(READ) {
            body.counts = at..self.end_of_counts(record, at, order)?;
            at = body.counts.end;
        }
        if self.has(CALLCHAIN) {
            body.chain = at + 8..at + 8 + 8 * count_at::<8>(record, at, order)?;
            at = body.chain.end;
        }
        if self.has(RAW) {
            body.raw = at + 4..at + 4 + count_at::<4>(record, at, order)?;
            at = body.raw.end;
        }
        body.rest = at;
        let is_sound = match self.parts & !USUAL {
            0 => at <= record.len() && record.len() - at < 8,
            _ => self.rest(record, at, order).is_some(),
        };
        is_sound.then_some(body)
    }

    #[inline(always)]
    pub fn counts(&self, body: &Body) -> impl Iterator<Item = Count> + use<> {
        let CountLayout { is_group, times, each, has_id } = self.count_layout();
        let first = body.counts.start + if is_group { 8 + times } else { 0 };
        let id_after = if is_group { 8 } else { 8 + times };
        let step = if is_group { each } else { each + times };
        (first..body.counts.end).step_by(step).map(move |value| Count { value, id: has_id.then_some(value + id_after) })
    }

    fn count_layout(&self) -> CountLayout {
        let has = |bit: u32| self.read_format >> bit & 1 == 1;
        let bytes = |bit| 8 * usize::from(has(bit));
        CountLayout { is_group: has(3), times: bytes(0) + bytes(1), each: 8 + bytes(2) + bytes(4), has_id: has(2) }
    }

    fn end_of_counts(&self, record: &[u8], at: usize, order: ByteOrder) -> Option<usize> {
        let CountLayout { is_group, times, each, .. } = self.count_layout();
        Some(at + times + if is_group { 8 + each * count_at::<8>(record, at, order)? } else { each })
    }

    /// What follows the data source is not looked at.
    #[inline(never)]
    pub fn rest(&self, record: &[u8], mut at: usize, order: ByteOrder) -> Option<Rest> {
        let mut rest = Rest::default();
        if self.has(BRANCH_STACK) {
            let [index, counter] = [17, 19].map(|bit| 8 * (self.branch_format >> bit & 1) as usize);
            at += 8 + index + (24 + counter) * count_at::<8>(record, at, order)?;
        }
        if self.has(REGS_USER) {
            at += 8 + if count_at::<8>(record, at, order)? == 0 { 0 } else { 8 * self.user_registers };
        }
        if self.has(STACK_USER) {
            let size = count_at::<8>(record, at, order)?;
            at += 8 + if size == 0 { 0 } else { size + 8 };
        }
        for (parts, place) in [(WEIGHT | WEIGHT_STRUCT, &mut rest.weight), (DATA_SRC, &mut rest.data_source)] {
            if self.has(parts) {
                *place = at;
                at += 8;
            }
        }
        (at <= record.len()).then_some(rest)
    }
}

/// In bytes: the times for which the counters ran, and what each has.
struct CountLayout {
    is_group: bool,
    times: usize,
    each: usize,
    has_id: bool,
}

impl Places {
    fn new(parts: u64, place: impl Fn(u64) -> usize) -> Self {
        Self {
            id: place(if parts & IDENTIFIER != 0 { IDENTIFIER } else { ID }),
            ip: place(IP),
            thread: place(TID),
            time: place(TIME),
            address: place(ADDR),
            cpu: place(CPU),
            period: place(PERIOD),
        }
    }
}

/// A count of something in the record, so no greater than that can be long.
#[inline(always)]
fn count_at<const N: usize>(record: &[u8], at: usize, order: ByteOrder) -> Option<usize> {
    Some(order.read::<N>(record.get(at..at + N)?, 0))
        .filter(|&count| count <= u16::MAX.into())
        .map(|count| count as usize)
}
