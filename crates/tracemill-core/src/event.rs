//! One event of a batch, and the ways to its values.

use crate::cpu::prefetch_after;
use crate::{Batch, ClassId, EventClass, Fields, Kind, Locator, Nanos, Peak, Record, Scope, Slots, Value};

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

impl Batch {
    #[inline(always)]
    pub fn event<'a>(&'a self, record: &'a Record) -> Event<'a> {
        Event { batch: self, record }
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
}

impl Locator {
    /// The event's slots, from this field on.
    #[inline(always)]
    pub fn slots<'a>(&self, event: Event<'a>) -> Slots<'a> {
        let mut slots = if self.shared { event.shared_slots() } else { event.slots() };
        for (fixed, varying) in &self.hops {
            slots.advance(*fixed);
            slots.skip(varying);
        }
        slots.advance(self.offset);
        slots
    }

    /// The field's first slot: for an integer, its value.
    #[inline(always)]
    pub fn slot(&self, event: Event<'_>) -> u64 {
        self.slots(event).take()
    }

    #[inline]
    pub fn value<'a>(&'a self, event: Event<'a>) -> Value<'a> {
        Value::read(&self.ty, self.slots(event))
    }
}
