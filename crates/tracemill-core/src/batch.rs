//! Decoded events, a few thousand at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::cpu::prefetch_after;
use crate::{Catalog, ClassId, EventClass, Fields, Input, Kind, Locator, Nanos, Note, Scope, StreamInfo, Type, Value};

/// Marks a reference into [`Batch::extra`] rather than [`Batch::bytes`].
const EXTRA: u64 = 1 << 63;

/// Consecutive events of one stream. Its buffers are reused from one batch to the next.
pub struct Batch {
    pub catalog: Arc<Catalog>,
    pub stream: Arc<StreamInfo>,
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
    transient: Vec<EventClass>,
    /// Differs from that of every other batch, and of this one before it was cleared.
    serial: u64,
}

/// Values that the trace does not hold as they are, such as transcoded text.
#[derive(Default)]
pub struct Extra(Vec<u8>);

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
    /// The first slot of [`Scope::Shared`].
    pub shared: u32,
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
        (self.consumed, self.held_until, self.serial) = (0, 0, next_serial());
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

    /// Drops the events that `keep` refuses, leaving [`Peak`]s where their times still matter.
    #[inline(always)]
    pub fn retain(&mut self, mut keep: impl FnMut(Event<'_>) -> bool) {
        let mut records = std::mem::take(&mut self.records);
        let mut earlier_peaks = std::mem::take(&mut self.peaks).into_iter().peekable();
        // The latest time that was left out since the last record that was kept.
        let mut latest = self.held_until;
        let mut kept = 0;
        for place in 0..records.len() {
            let record = records[place];
            while let Some(peak) = earlier_peaks.next_if(|peak| peak.place == place) {
                latest = latest.max(peak.nanos);
            }
            if !keep(self.event(&record)) {
                latest = latest.max(record.nanos);
                continue;
            }
            if latest > record.nanos {
                self.peaks.push(Peak { place: kept, nanos: latest });
            }
            latest = 0;
            records[kept] = record;
            kept += 1;
        }
        records.truncate(kept);
        self.records = records;
        self.reach(earlier_peaks.fold(latest, |latest, peak| latest.max(peak.nanos)));
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.before.is_empty() && self.after.is_empty()
    }

    /// About how much memory the batch holds.
    pub fn weight(&self) -> usize {
        self.bytes.len() + self.slots.capacity() * 8 + self.records.capacity() * 32 + self.transient.len() * 512
    }

    #[inline(always)]
    pub fn event<'a>(&'a self, record: &'a Record) -> Event<'a> {
        Event { batch: self, record }
    }

    pub(crate) fn add_transient(&mut self, class: EventClass) -> ClassId {
        self.transient.push(class);
        ClassId(ClassId::TRANSIENT + self.transient.len() as u32 - 1)
    }
}

/// One event, borrowed from the reader that decoded it.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    batch: &'a Batch,
    record: &'a Record,
}

impl<'a> Event<'a> {
    /// The event's name.
    pub fn name(self) -> &'a str {
        &self.class().name
    }

    /// Whether it is a moment, half a span or a whole one.
    pub fn kind(self) -> Kind {
        self.class().kind
    }

    /// Nanoseconds from the clock's origin, if the stream has a clock.
    #[inline]
    pub fn ts(self) -> Option<Nanos> {
        self.batch.stream.clock.is_some().then(|| self.time())
    }

    /// The clock's raw value, if the stream has a clock.
    #[inline]
    pub fn cycles(self) -> Option<u64> {
        self.batch.stream.clock.is_some().then_some(self.record.cycles)
    }

    /// The duration of a [`Kind::Span`], in nanoseconds.
    pub fn dur(self) -> Option<u64> {
        self.number(&self.class().layout.keys.dur).filter(|_| self.kind() == Kind::Span)
    }

    /// A readable name of the event's stream.
    pub fn stream(self) -> &'a str {
        &self.batch.stream.name
    }

    /// The machine on which it happened.
    pub fn host(self) -> Option<&'a str> {
        let class = self.class();
        class.trace.env_text("hostname").or_else(|| class.layout.keys.host.as_ref()?.value(self).as_str())
    }

    /// The process in which it happened.
    pub fn pid(self) -> Option<u64> {
        self.number(&self.class().layout.keys.pid)
    }

    /// The thread in which it happened.
    pub fn tid(self) -> Option<u64> {
        self.number(&self.class().layout.keys.tid)
    }

    /// The CPU on which it happened.
    pub fn cpu(self) -> Option<u64> {
        self.number(&self.class().layout.keys.cpu)
    }

    /// The payload's fields, in order.
    pub fn fields(self) -> Fields<'a> {
        self.scope(Scope::Payload)
    }

    /// The fields of the event's contexts, merged.
    pub fn context(self) -> impl Iterator<Item = (&'a str, Value<'a>)> {
        let layout = &*self.class().layout;
        Scope::CONTEXTS.into_iter().rev().flat_map(move |scope| {
            let members = layout.members(scope).iter().zip(self.scope(scope));
            members.filter(move |(member, _)| layout.is_in_context(scope, member)).map(|(_, field)| field)
        })
    }

    /// The payload's field of this name, or failing that a context's.
    pub fn field(self, name: &str) -> Option<Value<'a>> {
        Scope::ALL.into_iter().rev().find_map(|scope| self.scope(scope).get(name))
    }

    fn number(self, key: &Option<Locator>) -> Option<u64> {
        key.as_ref().map(|locator| locator.slot(self))
    }
}

#[doc(hidden)]
impl<'a> Event<'a> {
    #[inline(always)]
    pub fn batch(self) -> &'a Batch {
        self.batch
    }

    #[inline(always)]
    pub fn record(self) -> &'a Record {
        self.record
    }

    /// Starts loading the batch's next events. A merge reads too many batches at once for the processor to see that.
    #[inline(always)]
    pub fn prefetch_next(self) {
        prefetch_after(self.record);
        prefetch_after(self.batch.slots.as_ptr().wrapping_add(self.record.slot as usize));
    }

    /// The time, which is zero in a stream without a clock.
    #[inline(always)]
    pub fn time(self) -> Nanos {
        self.batch.base + Nanos::from(self.record.nanos)
    }

    #[inline]
    pub fn class(self) -> &'a EventClass {
        let id = self.record.class;
        if id.is_transient() {
            &self.batch.transient[(id.0 - ClassId::TRANSIENT) as usize]
        } else {
            self.batch.catalog.get(id)
        }
    }

    #[inline(always)]
    pub fn slots(self) -> Slots<'a> {
        Slots { batch: self.batch, at: self.record.slot as usize }
    }

    #[inline(always)]
    pub fn shared_slots(self) -> Slots<'a> {
        Slots { batch: self.batch, at: self.record.shared as usize }
    }

    pub fn scope(self, scope: Scope) -> Fields<'a> {
        let layout = &self.class().layout;
        let mut slots = if scope == Scope::Shared { self.shared_slots() } else { self.slots() };
        for &earlier in Scope::ALL[..scope as usize].iter().skip(1) {
            layout.members(earlier).iter().for_each(|member| slots.skip(&member.ty));
        }
        Fields::new(layout.members(scope), slots)
    }
}

impl std::fmt::Debug for Event<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Event")
            .field("ts", &self.ts())
            .field("name", &self.name())
            .field("fields", &self.fields())
            .finish()
    }
}

/// A position in a batch's slots.
#[derive(Clone, Copy)]
pub struct Slots<'a> {
    batch: &'a Batch,
    at: usize,
}

impl<'a> Slots<'a> {
    #[inline(always)]
    pub fn take(&mut self) -> u64 {
        self.at += 1;
        self.batch.slots[self.at - 1]
    }

    #[inline(always)]
    pub fn take_many(&mut self, count: usize) -> &'a [u64] {
        self.at += count;
        &self.batch.slots[self.at - count..self.at]
    }

    /// Takes a reference to bytes.
    #[inline(always)]
    pub fn bytes(&mut self) -> &'a [u8] {
        let (tail, len) = self.bytes_and_beyond();
        &tail[..len]
    }

    /// Takes a reference to bytes: all that follows their start, so that whole words can be read, and their length.
    #[inline(always)]
    pub fn bytes_and_beyond(&mut self) -> (&'a [u8], usize) {
        let slot = self.take();
        let store = if slot & EXTRA == 0 { &self.batch.bytes } else { &self.batch.extra.0 };
        (&store[((slot & !EXTRA) >> 32) as usize..], slot as u32 as usize)
    }

    #[inline(always)]
    pub fn text(&mut self, padded: bool) -> &'a [u8] {
        let bytes = self.bytes();
        if padded { &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())] } else { bytes }
    }

    #[inline(always)]
    pub fn advance(&mut self, count: usize) {
        self.at += count;
    }

    #[inline]
    pub fn skip(&mut self, ty: &Type) {
        self.at = ty.skip(&self.batch.slots, self.at);
    }
}
