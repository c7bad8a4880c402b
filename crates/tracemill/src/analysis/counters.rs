//! The analysis that makes a series of any numeric field: those that the user names, and those of counters.

use tracemill_core::{Error, Event, EventClass, Result, Scope, Type, Value};

use super::names::NameId;
use super::producers::is_counter;
use super::results::Results;
use super::run::Study;
use super::scene::Scene;
use super::step::{Analysis, Step};
use super::tracks::Track;
use crate::engine::field::{Access, FieldPath, ThreadFacts};
use crate::engine::select::Pattern;
use crate::engine::select::names::{self, Wanted};
use crate::engine::trace::Trace;

pub struct Counters {
    rules: Vec<Rule>,
    are_declared: bool,
}

struct Rule {
    events: Pattern,
    field: FieldPath,
}

pub struct Series {
    name: NameId,
    field: Access,
    /// A kernel's series is its host's, and a program's is its process's.
    is_of_host: bool,
}

impl Counters {
    /// Refuses a rule that names no numeric field.
    pub fn new(study: &Study) -> Result<Self> {
        let rules = study.options().counters.iter().map(|text| Rule::new(text, study.trace()));
        Ok(Self { rules: rules.collect::<Result<_>>()?, are_declared: Self::are_declared(study.trace()) })
    }

    /// Whether the trace itself has any.
    pub fn are_declared(trace: &Trace) -> bool {
        trace.opened.catalog.iter().any(is_counter)
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty() && !self.are_declared
    }
}

impl Rule {
    /// Both an event's name and a field's may have dots, so the first split that names both is meant.
    fn new(text: &str, trace: &Trace) -> Result<Self> {
        let mut refusal = None;
        for (dot, _) in text.match_indices('.') {
            let rule =
                Self { events: Pattern::new(&text[..dot]), field: FieldPath::new(&text[dot + 1..]).preferring_field() };
            match names::check(trace, &[Wanted::Event(&rule.events), Wanted::FieldOf(&rule.events, &rule.field)]) {
                Ok(notes) if notes.is_empty() => return rule.refuse_if_not_numeric(text, trace),
                Ok(_) => {}
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        Err(refusal.unwrap_or_else(|| {
            Error::usage(format_args!("`{text}` is no field of an event")).advise("Write --counter EVENT.FIELD.")
        }))
    }

    fn refuse_if_not_numeric(self, text: &str, trace: &Trace) -> Result<Self> {
        let classes = trace.opened.catalog.iter().filter(|class| self.events.matches(&class.name));
        let may_be_numeric = |access| match access {
            Access::Field { locator, rest } => {
                !rest.is_empty()
                    || !matches!(locator.ty, Type::Text { .. } | Type::Blob | Type::Struct(_) | Type::Array(_))
            }
            _ => false,
        };
        let mut fields = classes.filter_map(|class| Access::new(&self.field, class)).peekable();
        if fields.peek().is_none() || fields.any(may_be_numeric) {
            return Ok(self);
        }
        Err(Error::usage(format_args!("`{text}` is no number"))
            .advise("`tracemill info` lists the fields and their types."))
    }
}

impl Analysis for Counters {
    type Plan = Vec<Series>;

    fn plan(&mut self, scene: &mut Scene, event: Event<'_>) -> Option<Vec<Series>> {
        let class = event.class();
        let is_of_host = scene.system.setup.is_kernel(event.batch().source_id);
        let series = self.rules.iter().filter(|rule| rule.events.matches(&class.name)).filter_map(|rule| {
            let field = Access::new(&rule.field, class)?;
            Some(Series {
                name: scene.tables.names.label(&format!("{}.{}", class.name, rule.field)),
                field,
                is_of_host,
            })
        });
        let mut series: Vec<_> = series.collect();
        for (name, field) in declared_series(class) {
            let name = scene.tables.names.label(&name);
            if series.iter().all(|other| other.name != name) {
                series.push(Series { name, field, is_of_host });
            }
        }
        Some(series).filter(|series| !series.is_empty())
    }

    fn event(&mut self, step: &mut Step<'_>, plan: &Vec<Series>, event: Event<'_>, results: &mut impl Results) -> bool {
        for Series { name, field, is_of_host } in plan {
            let Some(value) = field.value(event, &ThreadFacts::UNKNOWN).and_then(number) else { continue };
            let host = match is_of_host {
                true => step.scene.system.host_process(step.source),
                false => step.scene.threads().get(step.thread).process,
            };
            if let Some(track) = step.scene.tables.tracks.id(Track::Across { host, name: *name, row: 0 }) {
                step.counter(track, *name, value, results);
            }
        }
        is_counter(event.class())
    }

    fn save(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn restore(&mut self, _: &[u8], _: &mut Scene, _: &mut dyn Results) -> Result<()> {
        Ok(())
    }
}

/// Each with its name, which is the class's own if there is only one.
fn declared_series(class: &EventClass) -> Vec<(String, Access)> {
    let members = if is_counter(class) { class.layout.members(Scope::Payload) } else { &[] };
    let numbers: Vec<_> = members.iter().filter(|member| !matches!(member.ty, Type::Text { .. })).collect();
    let series = numbers.iter().filter_map(|member| {
        let name = if numbers.len() == 1 { class.name.clone() } else { format!("{}.{}", class.name, member.name) };
        Some((name, Access::Field { locator: class.layout.locate(Scope::Payload, &[&member.name])?, rest: Vec::new() }))
    });
    series.collect()
}

/// `None` for what no plot can show.
fn number(value: Value<'_>) -> Option<f64> {
    match value {
        Value::Float(number) => Some(number).filter(|number| number.is_finite()),
        Value::Bool(flag) => Some(u8::from(flag).into()),
        other => other.as_i128().map(|number| number as f64),
    }
}
