//! Makes a file's instances into sources.
//!
//! Instances that complete each other are one source. One that has another clock, or the same events as an earlier one,
//! is a source of its own, so that two recordings of a CPU's switches do not contradict each other.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use tracemill_core::{
    Catalog, ClassId, EnvValue, Error, EventClass, Input, Kind, Layout, Member, Note, Opening, Result, Source, Stream,
    StreamInfo, TraceInfo, Type,
};
use tracemill_tracefs::{EventFormat, KernelNames, Tracepoint};

use crate::chunks::Pages;
use crate::header::{Header, Unlisted};
use crate::instance::{Instance, Run, check_room};
use crate::page::{Next, Page, Shape};
use crate::stream::{Cpu, Decoder, Known};
use crate::thread_names::ThreadNames;
use crate::{clock, orphans};

/// An instance, with the formats of the events that it may have.
struct Surveyed<'a> {
    instance: &'a Instance,
    formats: Vec<&'a EventFormat>,
}

struct Assembly<'a> {
    input: &'a Arc<Input>,
    header: &'a Header,
    names: Arc<KernelNames>,
    catalog: &'a Catalog,
}

pub fn open(path: &Path, opening: &mut Opening) -> Result<Vec<Source>> {
    let input = Input::open(path).map_err(|error| Error::file(path, error))?;
    let mut header = Header::read(&input).map_err(|error| {
        Error::file(path, format_args!("the header of this trace.dat cannot be read: {error}"))
            .advise("Copy the file again if the original is whole; `trace-cmd dump` shows its parts.")
    })?;
    opening.notes.append(&mut header.notes);
    if let Some(Unlisted { mut instance, bytes }) = header.unlisted.take() {
        let pages = pages(&input, &header, &instance, Run { cpu: 0, offset: 0, size: 0 });
        instance.runs =
            orphans::find_runs(&pages, bytes, &header.options.statistics).map_err(|error| Error::file(path, error))?;
        header.instances.push(instance);
        let note = Note::warning(path, "with no list of them, the CPUs are inferred from the order of the pages");
        opening.notes.push(note.advise("Only the first instance is read."));
    }
    check_room(&header.instances).map_err(|cause| Error::file(path, cause))?;
    opening.notes.extend(warnings(&header).map(|(reason, advice)| Note::warning(path, reason).advise(advice)));

    let names = Arc::new(std::mem::take(&mut header.tracing.names));
    let assembly = Assembly { input: &input, header: &header, names, catalog: &opening.catalog };
    let mut groups: Vec<Vec<Surveyed<'_>>> = Vec::new();
    for surveyed in assembly.survey() {
        match groups.iter_mut().find(|group| group.iter().all(|other| surveyed.completes(other))) {
            Some(group) => group.push(surveyed),
            None => groups.push(vec![surveyed]),
        }
    }
    if groups.is_empty() {
        groups.push(Vec::new());
    }
    Ok(groups.iter().map(|group| assembly.source(group)).collect())
}

fn warnings(header: &Header) -> impl Iterator<Item = (String, &'static str)> {
    let counters = header.instances.iter().filter(|instance| !clock::is_in_nanos(&instance.clock, &header.options));
    let counter = counters
        .map(|instance| format!("the counts of the clock `{}` are shown as nanoseconds", instance.clock))
        .next();
    let guest = header.options.is_of_guest.then(|| "the guest's times are not corrected to its host's".into());
    let flaws = header.tracing.flaws.iter().take(10).map(|flaw| (flaw.clone(), ""));
    flaws
        .chain(counter.map(|reason| (reason, "Record with -C mono.")))
        .chain(guest.map(|reason| (reason, "Use --shift.")))
}

fn pages(input: &Arc<Input>, header: &Header, instance: &Instance, run: Run) -> Pages {
    let shape = Shape { machine: header.tracing.machine, data: header.tracing.page.data, size: instance.page_bytes };
    Pages { input: input.clone(), shape, codec: instance.codec, run }
}

impl<'a> Assembly<'a> {
    /// The instances that have pages.
    ///
    /// A file describes the events that were asked for, unless it has several instances or is from `trace-cmd extract`,
    /// which describes all. Analyses go by the classes that a source declares, so there the records must tell.
    fn survey(&self) -> Vec<Surveyed<'a>> {
        let formats = &self.header.tracing.formats;
        let instances: Vec<_> = self.header.instances.iter().filter(|instance| !instance.runs.is_empty()).collect();
        let has_system = |system| formats.iter().any(|format| format.system == system);
        let describes_more = instances.len() > 1 || (has_system("syscalls") && has_system("raw_syscalls"));
        let survey = |instance| {
            let ids = describes_more.then(|| self.recorded_ids(instance));
            let is_recorded = |format: &&EventFormat| ids.as_ref().is_none_or(|ids| ids[usize::from(format.id)]);
            Surveyed { instance, formats: formats.iter().filter(is_recorded).collect() }
        };
        instances.into_iter().map(survey).collect()
    }

    /// By id, whether any record has it.
    fn recorded_ids(&self, instance: &Instance) -> Vec<bool> {
        let mut ids = vec![false; 1 << 16];
        for &run in &instance.runs {
            let pages = pages(self.input, self.header, instance, run);
            pages.visit(|bytes, place| {
                if let Ok(mut page) = Page::open(bytes, place, pages.shape) {
                    while let Next::Record(record) = page.next(bytes) {
                        ids[pages.shape.machine.order.read::<2>(bytes, record.start) as usize] = true;
                    }
                }
                true
            });
        }
        ids
    }

    fn source(&self, group: &[Surveyed<'_>]) -> Source {
        let path = self.input.path();
        let options = &self.header.options;
        let clock_name = group.first().map_or("", |first| &first.instance.clock);
        let trace = Arc::new(TraceInfo {
            path: path.into(),
            format: "trace.dat",
            version: self.header.version.clone(),
            env: environment(&options.uname),
            landmarks: clock::landmarks(clock_name, options),
            ..TraceInfo::default()
        });
        let info = |name: &str, group, size| {
            let name = format!("{}:{name}", path.file_name().unwrap_or_default().to_string_lossy());
            let clock = Some(clock::clock(clock_name, options));
            Arc::new(StreamInfo { name, path: path.into(), trace: trace.clone(), clock, group, size })
        };
        let mut classes = Vec::new();
        let mut cpus = Vec::new();
        for (Surveyed { instance, formats }, number) in group.iter().zip(0..) {
            let decoder = Arc::new(self.decoder(formats, &trace, number, &mut classes));
            for &run in &instance.runs {
                let statistics =
                    options.statistics.iter().find(|cpu| cpu.instance == instance.name && cpu.cpu == run.cpu);
                let name =
                    format!("{}{}cpu{}", instance.name, if instance.name.is_empty() { "" } else { ":" }, run.cpu);
                cpus.push(Cpu {
                    info: info(&name, number, run.size.min(self.input.size().saturating_sub(run.offset))),
                    pages: pages(self.input, self.header, instance, run),
                    decoder: decoder.clone(),
                    dropped: statistics.map_or(0, |cpu| cpu.dropped),
                });
            }
        }
        let mut streams: Vec<Arc<dyn Stream>> = Vec::new();
        if let Some(nanos) = cpus.iter().filter_map(first_time).min() {
            let number = group.len() as u64;
            let class = self.catalog.add(ThreadNames::class(&trace, number));
            classes.push(class);
            let list = self.header.tracing.thread_names[..].into();
            streams.push(Arc::new(ThreadNames { info: info("names", number, 0), class, list, nanos }));
        }
        streams.extend(cpus.into_iter().map(|cpu| Arc::new(cpu) as Arc<dyn Stream>));
        Source { info: trace, streams, classes: Some(classes) }
    }

    fn decoder(
        &self,
        formats: &[&EventFormat],
        trace: &Arc<TraceInfo>,
        group: u64,
        declared: &mut Vec<ClassId>,
    ) -> Decoder {
        let shared: Arc<[Member]> = [Member::key("cpu_id", Type::unsigned(32))].into();
        let common: Arc<[Member]> = [Member::key("tid", Type::signed(32))].into();
        let context: Arc<[Member]> = Tracepoint::context().into();
        let mut known: Vec<Option<Known>> = Vec::new();
        for format in formats {
            let id = usize::from(format.id);
            known.resize_with(known.len().max(id + 1), || None);
            known[id].get_or_insert_with(|| {
                let tracepoint = Tracepoint::new(format, self.header.tracing.machine);
                let class = |payload: &Vec<Member>| {
                    let scopes = [shared.clone(), common.clone(), context.clone(), payload[..].into()].map(Some);
                    let class = EventClass::new(trace, &tracepoint.name, Kind::Instant, Arc::new(Layout::new(scopes)));
                    self.catalog.add(EventClass { group, ..class })
                };
                let classes: Vec<_> = tracepoint.payloads.iter().map(class).collect();
                declared.extend(&classes);
                Known { tracepoint, classes }
            });
        }
        Decoder { known, names: self.names.clone(), rate: self.header.options.rate }
    }
}

impl Surveyed<'_> {
    fn completes(&self, other: &Self) -> bool {
        let ids = |surveyed: &Self| -> BTreeSet<u16> {
            let own = surveyed.formats.iter().filter(|format| !format.is_ftraces() || format.name.starts_with("func"));
            own.map(|format| format.id).collect()
        };
        self.instance.clock == other.instance.clock && ids(self).is_disjoint(&ids(other))
    }
}

fn first_time(cpu: &Cpu) -> Option<u64> {
    let mut time = None;
    cpu.pages.visit(|bytes, place| {
        if let Ok(mut page) = Page::open(bytes, place, cpu.pages.shape)
            && matches!(page.next(bytes), Next::Record(_))
        {
            time = Some(cpu.decoder.nanos(page.time));
        }
        time.is_none()
    });
    time
}

fn environment(uname: &str) -> Vec<(String, EnvValue)> {
    let told = ["sysname", "host", "release", "machine"].into_iter().zip(uname.split_whitespace());
    let entries = told.chain([("domain", "kernel"), ("tracer_name", "ftrace")]);
    entries.map(|(name, value)| (name.into(), EnvValue::Text(value.into()))).collect()
}
