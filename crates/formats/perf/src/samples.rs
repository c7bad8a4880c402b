//! Decodes samples. A tracepoint's has its own fields as the payload, and any other the parts that it was asked for.

use std::ops::Range;
use std::sync::Arc;

use tracemill_core::{Batch, ByteOrder, Catalog, ClassId, EventClass, Kind, Layout, Member, Record, TraceInfo, Type};
use tracemill_tracefs::{KernelNames, Target, Tracepoint, hexadecimal};

use crate::attribute::{Attribute, Body, part};
use crate::description::{Description, Stamp};

/// The groups of the streams whose samples name their CPU, and of the others.
pub const WITH_CPU: u64 = 0;
pub const WITHOUT_CPU: u64 = 1;
/// The survey has found every sample sound.
const CHANGED: &str = "the file has changed since it was opened";

pub struct Samples {
    /// By attribute; `None` for one that gives no events.
    plans: Vec<Option<Plan>>,
    has_threads: bool,
    no_names: KernelNames,
}

struct Plan {
    /// In a tracepoint's context, or else in the payload.
    items: Vec<Item>,
    tracepoint: Option<Tracepoint>,
    /// For each of the tracepoint's payloads.
    classes: Vec<ClassId>,
}

#[derive(Clone, Copy)]
enum Item {
    Ip,
    Address,
    Period,
    Weight,
    DataSource,
    Chain,
    Raw,
}

/// One record, in the bytes of its batch.
struct Sample<'a> {
    bytes: &'a [u8],
    start: usize,
    attribute: &'a Attribute,
    body: Body,
    order: ByteOrder,
    time: u64,
}

impl Samples {
    pub fn new(description: &Description, has_dummy_samples: bool, trace: &Arc<TraceInfo>, catalog: &Catalog) -> Self {
        let has_threads = description.attributes.iter().any(|attribute| attribute.has(part::TID));
        let thread: Arc<[Member]> = ["pid", "tid"].map(|name| Member::key(name, Type::signed(32))).into();
        let cpu: Arc<[Member]> = [Member::key("cpu_id", Type::unsigned(32))].into();
        let formats = description.tracing.iter().flat_map(|tracing| {
            tracing.formats.iter().map(move |format| (u64::from(format.id), (format, tracing.machine)))
        });
        let formats: foldhash::HashMap<_, _> = formats.collect();
        let plan = |attribute: &Attribute| {
            let format = attribute.tracepoint().and_then(|id| formats.get(&id));
            let name = attribute
                .name
                .clone()
                .or(format.map(|(format, _)| format.full_name()))
                .unwrap_or_else(|| attribute.usual_name());
            // One that is only counted is in the samples of its group's leader, which have that one's raw data.
            let has_raw = attribute.has(part::RAW) && !(attribute.has(part::READ) && attribute.period == 0);
            let tracepoint = format.filter(|_| has_raw).map(|(format, machine)| Tracepoint::new(format, *machine));
            let items = Item::all(attribute, tracepoint.is_some(), has_raw);
            let members = || items.iter().map(|item| item.member());
            let class = |context: Option<Arc<[Member]>>, payload: Arc<[Member]>| {
                let has_cpu = attribute.has(part::CPU);
                let scopes =
                    [has_cpu.then(|| cpu.clone()), has_threads.then(|| thread.clone()), context, Some(payload)];
                let class = EventClass::new(trace, &name, Kind::Instant, Arc::new(Layout::new(scopes)));
                catalog.add(EventClass { group: if has_cpu { WITH_CPU } else { WITHOUT_CPU }, ..class })
            };
            let classes = match &tracepoint {
                Some(tracepoint) => {
                    let context: Arc<[Member]> = members().chain(Tracepoint::context()).collect();
                    tracepoint.payloads.iter().map(|payload| class(Some(context.clone()), payload[..].into())).collect()
                }
                None => vec![class(None, members().collect())],
            };
            Plan { items, tracepoint, classes }
        };
        let gives_events = |attribute: &Attribute| has_dummy_samples || !attribute.is_dummy();
        let plans =
            description.attributes.iter().map(|attribute| gives_events(attribute).then(|| plan(attribute))).collect();
        Self { plans, has_threads, no_names: KernelNames::default() }
    }

    pub fn classes(&self) -> impl Iterator<Item = ClassId> {
        self.plans.iter().flatten().flat_map(|plan| plan.classes.iter().copied())
    }

    /// Adds the events of the sample at `place`. The error says why there is none.
    #[inline(always)]
    pub fn decode(
        &self,
        description: &Description,
        bytes: &[u8],
        place: Range<usize>,
        order: ByteOrder,
        batch: &mut Batch,
    ) -> Result<(), &'static str> {
        let stamp = description.stamp_of_sample(&bytes[place.clone()], order).ok_or(CHANGED)?;
        let attribute = &description.attributes[stamp.attribute];
        if attribute.has(part::READ) {
            return self.decode_counts(description, bytes, place, stamp, batch);
        }
        let sample = Sample::new(attribute, bytes, place, stamp.time, order)?;
        let period = if attribute.head.period == 0 { attribute.period } else { sample.word(attribute.head.period) };
        self.add(description, &sample, stamp.attribute, period, batch)
    }

    /// As for `perf script`, each counter that has risen is an event of its own, with that rise as its period.
    #[inline(never)]
    fn decode_counts(
        &self,
        description: &Description,
        bytes: &[u8],
        place: Range<usize>,
        stamp: Stamp,
        batch: &mut Batch,
    ) -> Result<(), &'static str> {
        let own = stamp.attribute;
        let sample = Sample::new(&description.attributes[own], bytes, place, stamp.time, description.order)?;
        let has_cpu = |index: usize| description.attributes[index].has(part::CPU);
        for count in sample.attribute.counts(&sample.body) {
            let index = count.id.map_or(Some(own), |id| description.attribute_of(sample.word(id)));
            let rise = sample.word(count.value);
            if let Some(index) = index.filter(|&index| rise > 0 && has_cpu(index) == has_cpu(own)) {
                self.add(description, &sample, index, rise, batch)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add(
        &self,
        description: &Description,
        sample: &Sample<'_>,
        index: usize,
        period: u64,
        batch: &mut Batch,
    ) -> Result<(), &'static str> {
        let Some(plan) = &self.plans[index] else { return Ok(()) };
        let slot = batch.slots.len();
        match sample.attribute.head.thread {
            0 if self.has_threads => batch.slots.extend([u64::MAX; 2]),
            0 => {}
            at => batch.slots.extend_from_slice(&[sample.id(at), sample.id(at + 4)]),
        }
        for &item in &plan.items {
            sample.push(item, period, &mut batch.slots);
        }
        let mut payload = 0;
        if let Some(tracepoint) = &plan.tracepoint {
            let names = description.tracing.as_ref().map_or(&self.no_names, |tracing| &tracing.names);
            let target = &mut Target { slots: &mut batch.slots, extra: &mut batch.extra, names };
            let raw = sample.start + sample.body.raw.start..sample.start + sample.body.raw.end;
            payload =
                tracepoint.decode(sample.bytes, raw, target).ok_or("a sample does not fit its tracepoint's format")?;
        }
        let class = plan.classes[payload];
        batch.records.push(Record { nanos: sample.time, cycles: sample.time, class, slot: slot as u32, shared: 0 });
        Ok(())
    }
}

impl<'a> Sample<'a> {
    #[inline(always)]
    fn new(
        attribute: &'a Attribute,
        bytes: &'a [u8],
        place: Range<usize>,
        time: u64,
        order: ByteOrder,
    ) -> Result<Self, &'static str> {
        let body = attribute.body(&bytes[place.clone()], order).ok_or(CHANGED)?;
        Ok(Self { bytes, start: place.start, attribute, body, order, time })
    }

    /// Zero for a part that it lacks.
    #[inline(always)]
    fn word(&self, at: usize) -> u64 {
        if at == 0 { 0 } else { self.order.read::<8>(self.bytes, self.start + at) }
    }

    #[inline(always)]
    fn id(&self, at: usize) -> u64 {
        self.order.read::<4>(self.bytes, self.start + at) as i32 as u64
    }

    #[inline(always)]
    fn push(&self, item: Item, period: u64, slots: &mut Vec<u64>) {
        let Body { chain, raw, .. } = &self.body;
        let Self { attribute, bytes, start, order, body: Body { rest, .. }, .. } = *self;
        let rest = move || attribute.rest(&bytes[start..], rest, order).unwrap_or_default();
        slots.push(match item {
            Item::Ip => self.word(self.attribute.head.ip),
            Item::Address => self.word(self.attribute.head.address),
            Item::Period => period,
            // The structure's further members are in the upper half.
            Item::Weight if self.attribute.has(part::WEIGHT_STRUCT) => self.word(rest().weight) & u64::from(u32::MAX),
            Item::Weight => self.word(rest().weight),
            Item::DataSource => self.word(rest().data_source),
            Item::Raw => Batch::reference(self.start + raw.start, raw.len()),
            Item::Chain => chain.len() as u64 / 8,
        });
        if matches!(item, Item::Chain) {
            let words = self.bytes[self.start + chain.start..self.start + chain.end].chunks_exact(8);
            slots.extend(words.map(|word| self.order.read::<8>(word, 0)));
        }
    }
}

impl Item {
    /// A tracepoint's address is always the same, and its period matters only as the weight of its chain.
    fn all(attribute: &Attribute, is_tracepoint: bool, has_raw: bool) -> Vec<Self> {
        let has = |parts| attribute.has(parts) && !is_tracepoint;
        let has_chain = attribute.has(part::CALLCHAIN);
        let items = [
            (Self::Ip, has(part::IP)),
            (Self::Address, has(part::ADDR)),
            (Self::Period, has_chain || !is_tracepoint),
            (Self::Weight, has(part::WEIGHT | part::WEIGHT_STRUCT)),
            (Self::DataSource, has(part::DATA_SRC)),
            (Self::Chain, has_chain),
            (Self::Raw, has_raw && !is_tracepoint),
        ];
        items.into_iter().filter_map(|(item, is_there)| is_there.then_some(item)).collect()
    }

    fn member(self) -> Member {
        match self {
            Self::Ip => Member::new("ip", hexadecimal(64)),
            Self::Address => Member::new("addr", hexadecimal(64)),
            Self::Period => Member::new("period", Type::unsigned(64)),
            Self::Weight => Member::new("weight", Type::unsigned(64)),
            Self::DataSource => Member::new("data_src", hexadecimal(64)),
            Self::Chain => Member::new("callchain", Type::array(hexadecimal(64), None, None)),
            Self::Raw => Member::new("raw", Type::Blob),
        }
    }
}
