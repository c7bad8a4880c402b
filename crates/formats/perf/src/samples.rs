//! Decodes samples. A tracepoint's has its own fields as the payload, and any other the parts that it was asked for.

use std::ops::Range;
use std::sync::Arc;

use tracemill_core::{
    Batch, ByteOrder, Catalog, ClassId, EventClass, Int, Kind, Layout, Member, Record, TraceInfo, Type,
};
use tracemill_tracefs::{KernelNames, Target, Tracepoint};

use crate::attribute::{Attribute, Body, part};
use crate::description::{Description, Stamp};

/// The groups of the streams whose samples name their CPU, and of the others.
pub const WITH_CPU: u64 = 0;
pub const WITHOUT_CPU: u64 = 1;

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
    pub fn new(description: &Description, is_sampled: &[bool], trace: &Arc<TraceInfo>, catalog: &Catalog) -> Self {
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
        let gives_events =
            |index: usize, attribute: &Attribute| !attribute.is_dummy() || is_sampled.get(index) == Some(&true);
        let attributes = description.attributes.iter().enumerate();
        let plans =
            attributes.map(|(index, attribute)| gives_events(index, attribute).then(|| plan(attribute))).collect();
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
        batch: &mut Batch,
    ) -> Result<(), &'static str> {
        const CHANGED: &str = "the file has changed since it was opened";
        let record = &bytes[place.clone()];
        let order = description.order;
        let Stamp { attribute: index, time, .. } = description.stamp_of_sample(record).ok_or(CHANGED)?;
        let attribute = &description.attributes[index];
        let body = attribute.body(record, order).ok_or(CHANGED)?;
        let sample = Sample { bytes, start: place.start, attribute, body, order, time };
        if attribute.has(part::READ) {
            return self.decode_counts(description, &sample, index, batch);
        }
        let period = if attribute.head.period == 0 { attribute.period } else { sample.word(attribute.head.period) };
        self.add(description, &sample, index, period, batch)
    }

    /// As for `perf script`, each counter that has risen is an event of its own, with that rise as its period.
    #[inline(never)]
    fn decode_counts(
        &self,
        description: &Description,
        sample: &Sample<'_>,
        own: usize,
        batch: &mut Batch,
    ) -> Result<(), &'static str> {
        let has_cpu = |index: usize| description.attributes[index].has(part::CPU);
        for count in sample.attribute.counts(&sample.body) {
            let index = count.id.map_or(Some(own), |id| description.attribute_of(sample.word(id)));
            let rise = sample.word(count.value);
            if let Some(index) = index.filter(|&index| rise > 0 && has_cpu(index) == has_cpu(own)) {
                self.add(description, sample, index, rise, batch)?;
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
            at => batch
                .slots
                .extend([at, at + 4].map(|at| sample.order.read::<4>(sample.bytes, sample.start + at) as i32 as u64)),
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

impl Sample<'_> {
    /// Zero for a part that it lacks.
    #[inline(always)]
    fn word(&self, at: usize) -> u64 {
        if at == 0 { 0 } else { self.order.read::<8>(self.bytes, self.start + at) }
    }

    #[inline(always)]
    fn push(&self, item: Item, period: u64, slots: &mut Vec<u64>) {
        let Body { chain, raw, weight, data_source, .. } = &self.body;
        slots.push(match item {
            Item::Ip => self.word(self.attribute.head.ip),
            Item::Address => self.word(self.attribute.head.address),
            Item::Period => period,
            // The structure's further members are in the upper half.
            Item::Weight if self.attribute.has(part::WEIGHT_STRUCT) => self.word(*weight) & u64::from(u32::MAX),
            Item::Weight => self.word(*weight),
            Item::DataSource => self.word(*data_source),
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
        let hexadecimal = Type::Int(Int { base: 16, ..Int::new(64, false) });
        match self {
            Self::Ip => Member::new("ip", hexadecimal),
            Self::Address => Member::new("addr", hexadecimal),
            Self::Period => Member::new("period", Type::unsigned(64)),
            Self::Weight => Member::new("weight", Type::unsigned(64)),
            Self::DataSource => Member::new("data_src", hexadecimal),
            Self::Chain => Member::new("callchain", Type::array(hexadecimal, None, None)),
            Self::Raw => Member::new("raw", Type::Blob),
        }
    }
}
