//! Decoded events, a few thousand at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::cpu::Avx2;
use crate::{Catalog, ClassId, EventClass, Input, Nanos, Note, Scale, SourceId, StreamId, StreamInfo};

/// Marks a reference into [`Batch::extra`] rather than [`Batch::bytes`].
pub(crate) const EXTRA: u64 = 1 << 63;

/// Consecutive events of one stream. Its buffers are reused from one batch to the next.
pub struct Batch {
    pub catalog: Arc<Catalog>,
    pub stream: Arc<StreamInfo>,
    /// The engine sets these two; a reader need not.
    pub stream_id: StreamId,
    pub source_id: SourceId,
    /// In a growing stream that may have several files, the one that the events are from.
    pub file: Option<Arc<Input>>,
    /// The time at which [`Record::nanos`] is zero.
    pub base: Nanos,
    /// The merge holds the first event back until this time. babeltrace2 does so with an event that is earlier than
    /// the start of its packet.
    pub held_until: u64,
    pub records: Vec<Record>,
    /// In the order of their places.
    pub peaks: Vec<Peak>,
    pub slots: Vec<u64>,
    /// The piece of the trace that slots point into. Readers need not clear it, which spares zeroing it again.
    pub bytes: Vec<u8>,
    /// Notes that come before the first event.
    pub before: Vec<Note>,
    /// Notes that come after the last event.
    pub after: Vec<Note>,
    /// How many bytes of input this batch accounts for.
    pub consumed: u64,
    pub extra: Extra,
    pub(crate) transient: Vec<EventClass>,
    /// Differs from that of every other batch, and of this one before it was cleared.
    serial: u64,
}

/// Values that the trace does not hold as they are, such as transcoded text.
#[derive(Default)]
pub struct Extra(pub(crate) Vec<u8>);

impl Extra {
    /// Keeps a copy of `bytes`, and gives the slot for it.
    pub fn store(&mut self, bytes: &[u8]) -> u64 {
        let slot = EXTRA | Batch::reference(self.0.len(), bytes.len());
        self.0.extend_from_slice(bytes);
        slot
    }
}

/// One event of a [`Batch`].
#[derive(Debug, Clone, Copy)]
pub struct Record {
    pub nanos: u64,
    pub cycles: u64,
    pub class: ClassId,
    /// The first slot of the contexts and payload.
    pub slot: u32,
    /// The first slot of [`Scope::Shared`](crate::Scope::Shared).
    pub shared: u32,
}

impl Record {
    /// Gives each record the [`Scale::nanos`] of its cycles.
    #[inline(always)]
    pub fn set_nanos(records: &mut [Self], scale: &Scale, cpu: Option<Avx2>) {
        let uses_vectors = cpu.is_some() && scale.is_float();
        let mut numbers = [0; 64];
        for records in records.chunks_mut(numbers.len()) {
            if uses_vectors {
                let numbers = &mut numbers[..records.len()];
                for (number, record) in numbers.iter_mut().zip(&*records) {
                    *number = record.cycles;
                }
                if scale.convert_all(numbers) {
                    for (record, nanos) in records.iter_mut().zip(numbers) {
                        record.nanos = *nanos;
                    }
                    continue;
                }
            }
            for record in records {
                record.nanos = scale.nanos(record.cycles);
            }
        }
    }
}

/// A time that the stream reached in an event that the selection left out.
///
/// Where a clock steps back, the events that follow wait in the merge behind the latest one so far. They must wait as
/// long when that one is left out, or selecting would change the order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Peak {
    /// How many of the batch's records come before it.
    pub place: usize,
    /// Like [`Record::nanos`].
    pub nanos: u64,
}

fn next_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Batch {
    pub fn new(catalog: Arc<Catalog>, stream: Arc<StreamInfo>) -> Self {
        Self {
            catalog,
            stream,
            stream_id: StreamId(0),
            source_id: SourceId(0),
            file: None,
            base: 0,
            held_until: 0,
            records: Vec::new(),
            peaks: Vec::new(),
            slots: Vec::new(),
            bytes: Vec::new(),
            before: Vec::new(),
            after: Vec::new(),
            consumed: 0,
            extra: Extra::default(),
            transient: Vec::new(),
            serial: next_serial(),
        }
    }

    pub fn clear(&mut self) {
        self.file = None;
        self.records.clear();
        self.peaks.clear();
        self.slots.clear();
        self.before.clear();
        self.after.clear();
        self.extra.0.clear();
        self.transient.clear();
        self.consumed = 0;
        self.held_until = 0;
        self.serial = next_serial();
    }

    /// Events with the same key have the same values in their shared scope. It is never `(0, 0)`.
    #[inline(always)]
    pub fn shared_key(&self, record: &Record) -> (u64, u32) {
        (self.serial, record.shared)
    }

    /// The slot for `len` bytes at `start` of [`Batch::bytes`].
    #[inline(always)]
    pub fn reference(start: usize, len: usize) -> u64 {
        (start as u64) << 32 | len as u64
    }

    pub fn note(&mut self, note: Note) {
        if self.records.is_empty() { self.before.push(note) } else { self.after.push(note) }
    }

    /// Records that an event which is left out, after all the records so far, had this time.
    pub fn reach(&mut self, nanos: u64) {
        self.peaks.push(Peak { place: self.records.len(), nanos });
    }

    /// The latest of the [`Peak`]s that come just before the record at `place`, or zero.
    pub fn peak_at(&self, place: usize) -> u64 {
        let first = self.peaks.partition_point(|peak| peak.place < place);
        self.peaks[first..].iter().take_while(|peak| peak.place == place).map(|peak| peak.nanos).max().unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.before.is_empty() && self.after.is_empty()
    }

    /// About how much memory the batch holds.
    pub fn weight(&self) -> usize {
        self.bytes.capacity() + self.slots.capacity() * 8 + self.records.capacity() * 32 + self.transient.len() * 512
    }

    /// The part of its weight that its events need, beside their bytes.
    pub fn decoded_bytes(&self) -> usize {
        self.slots.len() * 8 + self.records.len() * 32 + self.transient.len() * 512
    }

    /// Gives back the memory that it does not use.
    pub fn shrink(&mut self) {
        self.bytes.shrink_to_fit();
        self.slots.shrink_to_fit();
        self.records.shrink_to_fit();
    }

    pub(crate) fn add_transient(&mut self, class: EventClass) -> ClassId {
        self.transient.push(class);
        ClassId(ClassId::TRANSIENT + self.transient.len() as u32 - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Clock, Rounding};

    #[test]
    fn many_times_at_once_are_babeltrace2s() {
        for frequency in [1, 32_768, 48_000_000, 2_596_000_000] {
            let scale = Clock { frequency, rounding: Rounding::Float, ..Clock::nanoseconds("") }.scale();
            let record = |n: u64| {
                let cycles = n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (n / 100);
                Record { nanos: 0, cycles, class: ClassId(0), slot: 0, shared: 0 }
            };
            let mut records: Vec<_> = (0..6400).map(record).collect();
            crate::cpu::accelerated(|cpu| Record::set_nanos(&mut records, &scale, cpu));
            for Record { nanos, cycles, .. } in records {
                assert_eq!(nanos, (1e9 * cycles as f64 / frequency as f64) as u64, "{cycles} at {frequency} Hz");
            }
        }
    }
}
