//! What a trace is: its format, clocks, streams, time range and event classes.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use serde_json::{Map, Value, json};
use tracemill_core::text::{counted, grouped, printable, seconds};
use tracemill_core::{Clock, EnvValue, EventClass, Nanos, Result, Source, TimeRange};

use super::text_table;
use crate::engine::outcome::Outcome;
use crate::engine::scan::{Job, Needs};
use crate::engine::survey::{Signature, Survey};
use crate::engine::trace::Trace;

/// The text lists up to this many classes of a trace, unless they were asked for by name.
const LISTED_CLASSES: usize = 60;
const LISTED_FAMILIES: usize = 12;

/// A description of each trace. It displays as the text of `tracemill info`.
pub struct Info {
    trace: Trace,
    survey: Survey,
    outcome: Outcome,
    is_by_name: bool,
}

impl Trace {
    /// Describes the traces. It reads only metadata and packet headers, where the format allows.
    pub fn info(&self) -> Result<Info> {
        let outcome = Job::new(self, Needs::NOTHING).begin()?;
        let mut survey = Survey::of(self)?;
        for classes in &mut survey.classes {
            classes.retain(|signature, _| self.criteria.is_named(&signature.name));
        }
        Ok(Info { trace: self.whole(), survey, outcome, is_by_name: !self.criteria.patterns.is_empty() })
    }
}

impl Info {
    /// What opening the traces found.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// The object that `info --json` prints.
    pub fn to_json(&self) -> String {
        let traces: Value = (0..self.trace.opened.sources.len()).map(|source| self.source_json(source)).collect();
        text_table::json_text(&json!({"traces": traces}))
    }

    fn source_json(&self, index: usize) -> Value {
        let source = &self.trace.opened.sources[index];
        let info = &source.info;
        let entry = |(key, value): &(String, EnvValue)| match value {
            EnvValue::Int(number) => (key.clone(), text_table::json_time(*number)),
            EnvValue::Text(text) => (key.clone(), text.as_str().into()),
        };
        let streams =
            self.streams(index).map(|(name, size, range)| with_times(json!({"name": name, "bytes": size}), range));
        let trace = json!({
            "path": self.trace.opened.unpacked.shown(&info.path).to_string_lossy(),
            "format": info.format,
            "version": info.version,
            "environment": info.env.iter().map(entry).collect::<Map<_, _>>(),
            "clocks": clocks(source).into_iter().map(clock_json).collect::<Value>(),
            "streams": streams.collect::<Value>(),
            "classes": self.survey.classes[index].iter().map(class_json).collect::<Value>(),
        });
        with_times(trace, self.range(index))
    }

    /// Each one's name, size and times.
    fn streams(&self, source: usize) -> impl Iterator<Item = (&str, u64, Option<TimeRange>)> {
        let all = &self.trace.opened.streams;
        let first = all.partition_point(|stream| stream.source.index() < source);
        let own = all[first..].iter().take_while(move |stream| stream.source.index() == source);
        own.map(|stream| (stream.info().name.as_str(), stream.info().size, self.survey.extents[stream.id.index()]))
    }

    fn range(&self, source: usize) -> Option<TimeRange> {
        self.streams(source).filter_map(|(.., range)| range).reduce(TimeRange::union)
    }
}

impl Display for Info {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let opened = &self.trace.opened;
        for (index, source) in opened.sources.iter().enumerate() {
            let info = &source.info;
            let path = opened.unpacked.shown(&info.path);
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
            writeln!(f, "  event classes ({}):", grouped(self.survey.classes[index].len() as u64))?;
            if self.survey.classes[index].len() > LISTED_CLASSES && !self.is_by_name {
                write_families(f, self.survey.classes[index].keys().map(|class| class.name.as_str()))?;
                continue;
            }
            let list = |members: &[(String, String)]| {
                members.iter().map(|(name, ty)| format!("{name}: {ty}")).collect::<Vec<_>>().join(", ")
            };
            for (class, EventClass { description, .. }) in &self.survey.classes[index] {
                let mut text = format!("{} {{{}}}", class.name, list(&class.fields));
                text.extend((class.kind != "instant").then(|| format!(" {}", class.kind)));
                text.extend((!class.context.is_empty()).then(|| format!(" in context {{{}}}", list(&class.context))));
                text.extend(description.as_ref().map(|description| format!(": {description}")));
                writeln!(f, "    {}", printable(&text))?;
            }
        }
        Ok(())
    }
}

/// Counts the names by how they start, and lists the largest families as patterns for `--event`.
fn write_families<'a>(f: &mut Formatter<'_>, names: impl Iterator<Item = &'a str>) -> fmt::Result {
    let mut counts = BTreeMap::<String, u64>::new();
    for name in names {
        let end = name.find(':').or_else(|| name.find('_'));
        *counts.entry(end.map_or_else(|| name.into(), |end| format!("{}*", &name[..=end]))).or_default() += 1;
    }
    let mut families: Vec<_> = counts.into_iter().collect();
    families.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let others: u64 = families.iter().skip(LISTED_FAMILIES).map(|(_, count)| count).sum();
    families.truncate(LISTED_FAMILIES);
    families.extend((others > 0).then(|| ("others".into(), others)));
    for (pattern, count) in families {
        writeln!(f, "    {:>6}  {}", grouped(count), printable(&pattern))?;
    }
    writeln!(f, "    --event GLOB lists classes with their fields, and --event '*' all. `stats` has those that occur.")
}

fn with_times(mut object: Value, range: Option<TimeRange>) -> Value {
    if let Some(range) = range {
        object["begin"] = text_table::json_time(range.begin);
        object["end"] = text_table::json_time(range.end);
    }
    object
}

fn clock_json(clock: &Clock) -> Value {
    json!({
        "name": clock.name,
        "frequency": clock.frequency,
        "offset": text_table::json_time(offset(clock)),
        "unix_epoch": clock.unix_epoch,
    })
}

fn class_json((signature, class): (&Signature, &EventClass)) -> Value {
    let members = |members: &[(String, String)]| {
        members.iter().map(|(name, ty)| (name.clone(), ty.as_str().into())).collect::<Map<_, _>>()
    };
    json!({
        "name": signature.name,
        "kind": signature.kind,
        "description": class.description,
        "context": members(&signature.context),
        "fields": members(&signature.fields),
    })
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
