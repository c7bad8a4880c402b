//! What a trace is: its format, clocks, streams, time range and event classes.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::{Map, Value, json};
use tracemill_core::text::{counted, grouped, printable, seconds};
use tracemill_core::{Clock, EnvValue, EventClass, Nanos, PerClass, Result, Scope, Source, TimeRange};

use crate::engine::scan::{Job, Needs};
use crate::output::text_table;
use crate::{Outcome, Trace};

/// The most event classes that are listed for a trace that declares none.
const MAX_CLASSES: usize = 100_000;

/// A description of each trace. It displays as the text of `tracemill info`.
pub struct Info {
    trace: Trace,
    /// For each lane.
    extents: Vec<Option<TimeRange>>,
    /// For each source.
    classes: Vec<BTreeSet<Class>>,
    outcome: Outcome,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    name: String,
    kind: &'static str,
    context: Vec<(String, String)>,
    fields: Vec<(String, String)>,
    description: Option<String>,
}

/// What reading the events showed, by the address of each stream's and each trace's description.
#[derive(Default)]
struct Survey {
    seen: PerClass<()>,
    extents: HashMap<usize, TimeRange>,
    classes: HashMap<usize, BTreeSet<Class>>,
}

impl Trace {
    /// Describes the traces. It reads only metadata and packet headers, where the format allows.
    pub fn info(&self) -> Result<Info> {
        Ok(Info { outcome: Job::new(self, Needs::NOTHING).begin()?, ..self.survey()? })
    }

    fn survey(&self) -> Result<Info> {
        let (opened, whole) = (&self.opened, self.whole());
        let mut extents: Vec<_> =
            opened.lanes.iter().map(|lane| Some(lane.stream.extent()?.shifted(lane.shift))).collect();
        let declared =
            |source: &Source| source.classes.iter().flatten().map(|&id| Class::new(opened.catalog.get(id))).collect();
        let mut classes: Vec<BTreeSet<_>> = opened.sources.iter().map(declared).collect();
        let is_untold = |lane: usize| {
            let (extent, lane) = (extents[lane], &opened.lanes[lane]);
            (extent.is_none() && lane.stream.info().clock.is_some()) || opened.sources[lane.source].classes.is_none()
        };
        let untold: Vec<_> = (0..extents.len()).filter(|&lane| is_untold(lane)).collect();
        let job = Job::quiet(&whole.only_lanes(&untold), Needs::NOTHING);
        let (surveys, _) = job.fold(Survey::default, |survey, batch, records| {
            for event in records.iter().map(|record| batch.event(record)) {
                survey.seen.get(event, |class| {
                    let classes = survey.classes.entry(Arc::as_ptr(&class.trace).addr()).or_default();
                    classes.insert(Class::new(class));
                    (classes.len() > MAX_CLASSES).then(|| classes.pop_last());
                });
            }
            let times = records.iter().filter_map(|record| batch.event(record).ts().map(TimeRange::at));
            if let Some(range) = times.reduce(TimeRange::union) {
                survey
                    .extents
                    .entry(Arc::as_ptr(&batch.stream).addr())
                    .and_modify(|known| *known = known.union(range))
                    .or_insert(range);
            }
            Ok(())
        })?;
        for mut survey in surveys {
            for &lane in &untold {
                let found = survey.extents.remove(&Arc::as_ptr(opened.lanes[lane].stream.info()).addr());
                extents[lane] = extents[lane].into_iter().chain(found).reduce(TimeRange::union);
            }
            for (source, classes) in
                opened.sources.iter().zip(&mut classes).filter(|(source, _)| source.classes.is_none())
            {
                classes.extend(survey.classes.remove(&Arc::as_ptr(&source.info).addr()).into_iter().flatten());
            }
        }
        for (source, classes) in opened.sources.iter().zip(&mut classes) {
            let most = if source.classes.is_none() { MAX_CLASSES } else { usize::MAX };
            *classes = std::mem::take(classes)
                .into_iter()
                .filter(|class| self.criteria.is_named(&class.name))
                .take(most)
                .collect();
        }
        Ok(Info { trace: whole, extents, classes, outcome: Outcome::default() })
    }

    pub(crate) fn extents(&self) -> Result<Vec<Option<TimeRange>>> {
        Ok(self.survey()?.extents)
    }
}

impl Class {
    fn new(class: &EventClass) -> Self {
        let layout = &class.layout;
        let members = |scope| layout.members(scope).iter().map(move |member| (scope, member));
        let describe = |(_, member): (Scope, &tracemill_core::Member)| (member.name.clone(), member.ty.to_string());
        let context = Scope::CONTEXTS
            .into_iter()
            .rev()
            .flat_map(members)
            .filter(|(scope, member)| layout.is_in_context(*scope, member));
        Self {
            name: class.name.clone(),
            kind: class.kind.as_str(),
            context: context.map(describe).collect(),
            fields: members(Scope::Payload).map(describe).collect(),
            description: class.description.clone(),
        }
    }
}

impl Info {
    /// What opening the traces found.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// The object that `info --json` prints.
    pub fn to_json(&self) -> String {
        let times = |mut object: Value, range: Option<TimeRange>| {
            if let Some(range) = range {
                (object["begin"], object["end"]) =
                    (text_table::json_time(range.begin), text_table::json_time(range.end));
            }
            object
        };
        let traces = self.trace.opened.sources.iter().enumerate().map(|(index, source)| {
            let info = &source.info;
            let entry = |(key, value): &(String, EnvValue)| match value {
                EnvValue::Int(number) => (key.clone(), text_table::json_time(*number)),
                EnvValue::Text(text) => (key.clone(), text.as_str().into()),
            };
            let members = |members: &[(String, String)]| members.iter().map(|(name, ty)| (name.clone(), ty.as_str().into())).collect::<Map<_, _>>();
            let clock = |c: &Clock| json!({"name": c.name, "frequency": c.frequency, "offset": text_table::json_time(offset(c)), "unix_epoch": c.unix_epoch});
            let class = |c: &Class| json!({"name": c.name, "kind": c.kind, "description": c.description, "context": members(&c.context), "fields": members(&c.fields)});
            let streams = self.streams(index).map(|(name, size, range)| times(json!({"name": name, "bytes": size}), range));
            let trace = json!({
                "path": self.trace.opened.unpacked.shown(&info.path).to_string_lossy(),
                "format": info.format,
                "version": info.version,
                "environment": info.env.iter().map(entry).collect::<Map<_, _>>(),
                "clocks": clocks(source).into_iter().map(clock).collect::<Value>(),
                "streams": streams.collect::<Value>(),
                "classes": self.classes[index].iter().map(class).collect::<Value>(),
            });
            times(trace, self.range(index))
        });
        text_table::json_text(&json!({"traces": traces.collect::<Value>()}))
    }

    fn streams(&self, source: usize) -> impl Iterator<Item = (&str, u64, Option<TimeRange>)> {
        let lanes = self.trace.opened.lanes.iter().zip(&self.extents).filter(move |(lane, _)| lane.source == source);
        lanes.map(|(lane, extent)| (lane.stream.info().name.as_str(), lane.stream.info().size, *extent))
    }

    fn range(&self, source: usize) -> Option<TimeRange> {
        self.streams(source).filter_map(|(.., range)| range).reduce(TimeRange::union)
    }
}

impl Display for Info {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let opened = &self.trace.opened;
        for (index, source) in opened.sources.iter().enumerate() {
            let (info, path) = (&source.info, opened.unpacked.shown(&source.info.path));
            let mut line = |text: String| writeln!(f, "{}", printable(&text));
            if index > 0 {
                line(String::new())?;
            }
            line(path.display().to_string())?;
            line(format!("  format: {}, version {}", info.format, info.version))?;
            for clock in clocks(source) {
                let origin = if clock.unix_epoch { "the Unix epoch" } else { "an unknown origin" };
                line(format!(
                    "  clock: {}, {} Hz, zero at {} s from {origin}",
                    clock.name,
                    grouped(clock.frequency),
                    seconds(offset(clock))
                ))?;
            }
            if let Some(TimeRange { begin, end }) = self.range(index) {
                line(format!(
                    "  time: {} to {} ({})",
                    seconds(begin),
                    seconds(end),
                    text_table::duration(end - begin)
                ))?;
            }
            if !info.env.is_empty() {
                line("  environment:".into())?;
            }
            info.env.iter().try_for_each(|(key, value)| line(format!("    {key} = {value}")))?;
            line(format!("  {}:", counted(source.streams.len() as u64, "stream")))?;
            let row = |(name, size, range): (&str, u64, Option<TimeRange>)| {
                let range =
                    range.map_or(String::new(), |range| format!("{} to {}", seconds(range.begin), seconds(range.end)));
                vec![counted(size, "byte"), range, name.into()]
            };
            text_table::write(f, "    ", &self.streams(index).map(row).collect::<Vec<_>>())?;
            writeln!(f, "  event classes ({}):", grouped(self.classes[index].len() as u64))?;
            let list = |members: &[(String, String)]| {
                members.iter().map(|(name, ty)| format!("{name}: {ty}")).collect::<Vec<_>>().join(", ")
            };
            for class in &self.classes[index] {
                let mut text = format!("{} {{{}}}", class.name, list(&class.fields));
                text.extend((class.kind != "instant").then(|| format!(" {}", class.kind)));
                text.extend((!class.context.is_empty()).then(|| format!(" in context {{{}}}", list(&class.context))));
                text.extend(class.description.as_ref().map(|description| format!(": {description}")));
                writeln!(f, "    {}", printable(&text))?;
            }
        }
        Ok(())
    }
}

fn clocks(source: &Source) -> Vec<&Clock> {
    let mut clocks = Vec::new();
    for clock in source.streams.iter().filter_map(|stream| stream.info().clock.as_ref()) {
        if !clocks.contains(&clock) {
            clocks.push(clock);
        }
    }
    clocks
}

fn offset(clock: &Clock) -> Nanos {
    clock.scale().time(0)
}
