//! Decodes the events of one stream class for one scan. Most take the loops in [`quick`].

mod body;
mod fixed;
mod packed;
mod part;
mod quick;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;
use tracemill_core::cpu::accelerated;
use tracemill_core::{ClassId, EventClass, Layout, Member, Record, Scan, Scope, TimeRange, Type, held};

use self::body::Body;
use crate::compile::plan::{Compiler, Step};
use crate::compile::quirks::Quirks;
use crate::compile::schema::{FastHeader, Schema, StreamPlan};
use crate::decode::guard::Guard;
use crate::decode::machine::{BATCH_SLOTS, Fault, Machine, Stepped};
use crate::metadata::model::{Dialect, Register, Root, StreamClass};

/// Event ids below this are found by index.
const DENSE_IDS: u64 = 1 << 16;
/// The most combinations of event class and missing fields in a proposal 1.6 stream class.
pub const MAX_PATTERNS: usize = 1 << 16;

/// A class's index, and which of its fields are missing.
type Pattern = (usize, Vec<bool>);

pub struct Decoder {
    schema: Arc<Schema>,
    stream: usize,
    scan: Arc<Scan>,
    fast_header: Option<FastHeader>,
    /// The index of each event id's class.
    indexes: HashMap<u64, usize>,
    /// By event id; each is compiled when first met.
    dense: Box<[OnceLock<Body>]>,
    /// Their strides, where they are known and fixed; otherwise more than any window.
    strides: Box<[AtomicU32]>,
    /// By index, for the other ids.
    sparse: Box<[OnceLock<Body>]>,
    patterns: Mutex<HashMap<Pattern, Arc<Body>>>,
    /// Whether fields after the header may still change an event's time.
    late_clock: bool,
    /// For a scan with a time range.
    outside: Option<Box<Outside>>,
}

/// How to pass over the events that lie outside a scan's range.
struct Outside {
    /// A decoder that stores nothing.
    lean: Decoder,
    /// Events up to this time are before the range.
    before: Option<u64>,
    /// Events from this time on are after it.
    after: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum Stop {
    /// At the machine's limit, or the batch is full.
    Limit,
    /// The next event, which has this time, looks wrong.
    Suspect(u64),
    Fault(Fault),
}

impl Decoder {
    pub fn new(schema: &Arc<Schema>, stream: usize, scan: &Arc<Scan>) -> Self {
        let events = &schema.linked.class().streams[stream].events;
        let mut indexes: HashMap<_, _> = events.iter().enumerate().map(|(index, event)| (event.id, index)).collect();
        if events.len() == 1 && !schema.streams[stream].header_widths.has(Register::EventId) {
            indexes.insert(0, 0);
        }
        let cells = |count: usize| (0..count).map(|_| OnceLock::new()).collect();
        let limit = DENSE_IDS.min(256 + 16 * events.len() as u64);
        let dense = indexes.keys().filter(|&&id| id < limit).max().map_or(0, |&id| id + 1);
        let scale = schema.streams[stream].scale;
        let outside = (scan.range != TimeRange::ALL).then(|| {
            let nothing = Arc::new(Scan { wants: Arc::new(|_| false), ..Scan::whole() });
            Box::new(Outside {
                lean: Self::new(schema, stream, &nothing),
                before: scale.cycles_before(scan.range.begin),
                after: scale.cycles_after(scan.range.end),
            })
        });
        Self {
            outside,
            schema: schema.clone(),
            stream,
            scan: scan.clone(),
            fast_header: schema.streams[stream].fast_header,
            dense: cells(dense as usize),
            strides: (0..dense).map(|_| AtomicU32::new(u32::MAX)).collect(),
            sparse: cells(if indexes.keys().all(|&id| id < dense) { 0 } else { events.len() }),
            indexes,
            patterns: Mutex::default(),
            late_clock: schema.dialect() == Dialect::Prop,
        }
    }

    pub fn plan(&self) -> &StreamPlan {
        &self.schema.streams[self.stream]
    }

    pub fn quirks(&self) -> Quirks {
        self.schema.quirks
    }

    /// Decodes events until something stops it; the machine is then at the start of the event that did.
    pub fn events(&self, machine: &mut Machine<'_>, guard: &mut Guard, shared: u32, records: &mut Vec<Record>) -> Stop {
        if let Some(outside) = &self.outside {
            outside.pass_over(machine, guard, records);
        }
        accelerated(
            #[inline(always)]
            |cpu| {
                let first = records.len();
                let scale = self.plan().scale;
                let stop = loop {
                    if let Some(header) = &self.fast_header {
                        let bodies = &self.dense[..self.dense.len().min(header.last_id.saturating_add(1) as usize)];
                        quick::Loops { header, bodies, strides: &self.strides, shared }
                            .run(cpu, machine, guard, records);
                    }
                    if let Some(stop) = self.checked_event(machine, guard, shared, records) {
                        break stop;
                    }
                };
                if !scale.is_identity() {
                    Record::set_nanos(&mut records[first..], &scale, cpu);
                }
                stop
            },
        )
    }

    /// Decodes the event at which [`Self::events`] stopped as suspect, and gives it this time.
    pub fn suspect_event(
        &self,
        machine: &mut Machine<'_>,
        guard: &mut Guard,
        cycles: u64,
        shared: u32,
        records: &mut Vec<Record>,
    ) -> Stepped {
        let slot = machine.slots.len() as u32;
        let (class, wanted, read) = self.event(machine)?;
        if cycles != read {
            machine.clock = cycles;
        }
        guard.advance(cycles);
        if wanted {
            records.push(Record { nanos: self.plan().scale.nanos(cycles), cycles, class, slot, shared });
        }
        Ok(())
    }

    /// Decodes one event of any kind, or says why not.
    #[inline(never)]
    fn checked_event(
        &self,
        machine: &mut Machine<'_>,
        guard: &mut Guard,
        shared: u32,
        records: &mut Vec<Record>,
    ) -> Option<Stop> {
        let start = machine.position;
        let slot = machine.slots.len();
        let clock = machine.clock;
        if start >= machine.limit || slot >= BATCH_SLOTS {
            return Some(Stop::Limit);
        }
        let stop = match self.event(machine) {
            Ok((_, _, cycles)) if guard.is_odd(cycles) && start >= guard.trusted_until => Stop::Suspect(cycles),
            Ok((class, wanted, cycles)) => {
                if wanted {
                    records.push(Record { nanos: cycles, cycles, class, slot: slot as u32, shared });
                }
                guard.advance(cycles);
                return None;
            }
            Err(fault) => Stop::Fault(fault),
        };
        machine.position = start;
        machine.clock = clock;
        machine.slots.truncate(slot);
        Some(stop)
    }

    /// Decodes one event. Gives its class, whether the scan wants it, and its time.
    #[inline(always)]
    pub fn event(&self, machine: &mut Machine<'_>) -> Stepped<(ClassId, bool, u64)> {
        let start = machine.position;
        machine.elements = 0;
        if let Some(fast @ FastHeader { gap: None, .. }) = &self.fast_header
            && let Ok((_, bytes)) = machine.take(fast.mask, fast.bits)
        {
            let id = fast.id.read(bytes);
            if id <= fast.last_id
                && let Some(body) = self.dense.get(id as usize).and_then(OnceLock::get)
            {
                machine.clock =
                    machine.clock.wrapping_add(fast.time.read(bytes).wrapping_sub(machine.clock) & fast.time_mask);
                return self.run(body, machine);
            }
            machine.position = start;
        }
        self.unusual_event(machine)
    }

    /// Says in words what a fault means, and what may be behind it.
    pub fn explain(&self, fault: Fault, detail: u64) -> (String, &'static str) {
        const MISMATCH: &str = "The data is damaged here, or the metadata comes from another build of the program.";
        let unknown = || self.indexes.get(&detail).and_then(|&index| self.class().events[index].unknown());
        match fault {
            Fault::Short => ("an event runs past the end of its packet".into(), MISMATCH),
            Fault::UnknownEvent => (format!("event id {detail} is not in the metadata"), MISMATCH),
            Fault::NoOption => (format!("a variant has no option for the selector {}", detail as i64), MISMATCH),
            Fault::TooManyElements => {
                let limits = "the limits for one event are 16,777,216 elements, or 65,536 of no size";
                (format!("an array has {detail} elements; {limits}"), MISMATCH)
            }
            Fault::TooManyPatterns => (format!("events miss their fields in more than {MAX_PATTERNS} ways"), MISMATCH),
            Fault::Oversized => ("a variable-length integer is over the limit of 64 bits".into(), MISMATCH),
            Fault::OrderChange => ("the byte order changes within a byte".into(), "Mend the metadata."),
            Fault::Undecodable => (unknown().unwrap_or("a field's type is unknown").into(), "Mend the metadata."),
            Fault::Empty => ("an event takes no bits, so the rest of the data cannot be events".into(), MISMATCH),
        }
    }

    fn class(&self) -> &StreamClass {
        &self.schema.linked.class().streams[self.stream]
    }

    #[inline(always)]
    fn run(&self, body: &Body, machine: &mut Machine<'_>) -> Stepped<(ClassId, bool, u64)> {
        let cycles = machine.clock;
        machine.run(&body.first)?;
        machine.steps(None, &body.rest)?;
        Ok((body.class, body.wanted, if self.late_clock { machine.clock } else { cycles }))
    }

    #[inline(never)]
    fn unusual_event(&self, machine: &mut Machine<'_>) -> Stepped<(ClassId, bool, u64)> {
        let plan = self.plan();
        let start = machine.position;
        machine.registers[Register::EventId as usize] = 0;
        machine.nested(&plan.header)?;
        let id = machine.registers[Register::EventId as usize];
        let Some(&index) = self.indexes.get(&id) else { return machine.fail(Fault::UnknownEvent, id) };
        let short_id = plan.header_widths.get(Register::ShortId, machine.registers);
        let extended = short_id.is_some_and(|id| id.count_ones() == plan.header_widths.bits(Register::ShortId));
        let pattern = if extended { self.missing_fields(index, machine)? } else { None };
        let cell = || self.dense.get(id as usize).unwrap_or_else(|| &self.sparse[index]);
        let compile = || {
            let body = self.compile(index, plan.classes[index], &[]);
            if let (Some(known), Ok(stride)) = (self.strides.get(id as usize), body.stride.try_into()) {
                known.store(stride, Ordering::Relaxed);
            }
            body
        };
        let body = pattern.as_deref().unwrap_or_else(|| cell().get_or_init(compile));

        let event = self.run(body, machine)?;
        if machine.position == start { Err(Fault::Empty) } else { Ok(event) }
    }

    /// Reads proposal 1.6's bitmap of missing fields. Each pattern is a class of its own, with those fields null.
    fn missing_fields(&self, index: usize, machine: &mut Machine<'_>) -> Stepped<Option<Arc<Body>>> {
        let count = self.class().events[index].payload.as_ref().map_or(0, |payload| payload.parts().len());
        let order = self.schema.linked.class().order;
        let missing = (0..count).map(|_| machine.bits(1, order).map(|bit| bit == 1)).collect::<Stepped<Vec<_>>>()?;
        if !missing.contains(&true) {
            return Ok(None);
        }
        let mut patterns = held(self.patterns.lock());
        if patterns.len() >= MAX_PATTERNS && !patterns.contains_key(&(index, missing.clone())) {
            return Err(Fault::TooManyPatterns);
        }
        let body = patterns.entry((index, missing)).or_insert_with_key(|(_, missing)| {
            let whole = self.schema.catalog.get(self.plan().classes[index]);
            let mut scopes = Scope::ALL.map(|scope| whole.layout.scope(scope).cloned());
            let null = |(member, &missing): (&Member, _)| {
                if missing { Member::new(&member.name, Type::Null) } else { member.clone() }
            };
            scopes[Scope::Payload as usize] =
                Some(whole.layout.members(Scope::Payload).iter().zip(missing).map(null).collect());
            let class = self.schema.catalog.add(EventClass { layout: Arc::new(Layout::new(scopes)), ..whole.clone() });
            Arc::new(self.compile(index, class, missing))
        });
        Ok(Some(body.clone()))
    }

    fn compile(&self, index: usize, class: ClassId, missing: &[bool]) -> Body {
        let stream = self.class();
        let plan = self.plan();
        let event = &stream.events[index];
        let wanted = (self.scan.wants)(self.schema.catalog.get(class));
        if event.unknown().is_some() {
            return Body::new(class, wanted, vec![Step::Undecodable(event.id)], None);
        }
        let store = wanted && self.scan.values;
        let mut compiler = Compiler::new(&self.schema.linked, &plan.clocks, plan.after_header);
        compiler.root(&stream.event_context, Root::CommonContext, |_| store);
        if store {
            compiler.further_clocks();
        }
        compiler.root(&event.context, Root::SpecificContext, |_| store);
        compiler.root(&event.payload, Root::Payload, |member| store && missing.get(member) != Some(&true));
        Body::new(class, wanted, compiler.finish().into(), self.fast_header.as_ref())
    }
}

impl Outside {
    /// Goes on for as long as events are surely outside the range. Whatever stops it, the full decoder meets next.
    fn pass_over(&self, machine: &mut Machine<'_>, guard: &mut Guard, records: &mut Vec<Record>) {
        let ceiling = match (self.before, self.after) {
            (Some(before), _) if guard.last < before => before,
            // Only a step back leads into the range again, and that stops the loop.
            (_, Some(after)) if guard.last >= after && guard.max_step < u64::MAX => u64::MAX,
            _ => return,
        };
        let mut narrowed = Guard { ceiling: guard.ceiling.min(ceiling), trusted_until: 0, ..*guard };
        // No record is added, but the leaner loops run only while there is room for one.
        records.reserve(1);
        self.lean.events(machine, &mut narrowed, 0, records);
        guard.before_last = narrowed.before_last;
        guard.last = narrowed.last;
    }
}
