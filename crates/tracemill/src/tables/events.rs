//! The table of one event name, and the table of all events.

use arrow_schema::{DataType, SchemaRef};
use tracemill_core::{ClassId, Event, EventClass, Kind, Locator, Scope, Type};

use super::column::{Namer, Rows, is_labelled, member_type, schema, time_type};
use crate::print::json;
use crate::print::out::Out;
use crate::print::template::{Builder, Template};

const KEYS: [&str; 9] = ["cycles", "name", "stream", "kind", "dur", "host", "pid", "tid", "cpu"];

/// A table's columns.
#[derive(Clone)]
pub struct Shape {
    pub schema: SchemaRef,
    meanings: Vec<Meaning>,
}

pub struct EventTable {
    pub rows: Rows,
    meanings: Vec<Meaning>,
    /// For each class, a source for each column.
    plans: Vec<Vec<Source>>,
    indexes: foldhash::HashMap<ClassId, usize>,
    /// The class of the last event and its plan's index, which spare most lookups.
    last: Option<(ClassId, usize)>,
    /// The plans of classes that end with their batch.
    passing: Vec<usize>,
    spare: Vec<usize>,
    json: Out,
}

/// What a column holds.
#[derive(Clone, PartialEq)]
enum Meaning {
    Time,
    Key(&'static str),
    /// A member of the payload or else of the context, by its name and type.
    Member(bool, String, DataType),
    Label(bool, String),
    /// The whole payload, or else context, as JSON.
    Json(bool),
}

/// Where the events of one class have a column's value.
enum Source {
    Null,
    Time,
    Cycles,
    Stream,
    Text(String),
    Field(Locator),
    Label(Locator),
    Json(Box<Template>),
}

impl Shape {
    pub fn of_all(has_wide_times: bool) -> Self {
        Self::new(
            [Meaning::Time].into_iter().chain(KEYS.map(Meaning::Key)).chain([false, true].map(Meaning::Json)).collect(),
            has_wide_times,
        )
    }

    /// The columns that any of the classes has.
    pub fn of_name(classes: &[EventClass], has_wide_times: bool) -> Self {
        let applies = |key: &&str| {
            let has = |class: &EventClass| {
                if *key == "kind" {
                    class.trace.has_kinds || class.kind != Kind::Instant
                } else {
                    !matches!(key_source(key, class), Source::Null)
                }
            };
            *key != "name" && classes.iter().any(has)
        };
        let mut meanings: Vec<_> =
            [Meaning::Time].into_iter().chain(KEYS.into_iter().filter(applies).map(Meaning::Key)).collect();
        for (scope, layout) in
            Scope::ALL.into_iter().flat_map(|scope| classes.iter().map(move |class| (scope, &class.layout)))
        {
            let is_payload = scope == Scope::Payload;
            for member in
                layout.members(scope).iter().filter(|member| is_payload || layout.is_in_context(scope, member))
            {
                let label = is_labelled(&member.ty).then(|| Meaning::Label(is_payload, member.name.clone()));
                let new = [Meaning::Member(is_payload, member.name.clone(), member_type(&member.ty))]
                    .into_iter()
                    .chain(label);
                meanings.extend(
                    new.filter(|meaning| classes.len() == 1 || !meanings.contains(meaning)).collect::<Vec<_>>(),
                );
            }
        }
        Self::new(meanings, has_wide_times)
    }

    /// Keys get their names first, then the payload, then the context.
    fn new(meanings: Vec<Meaning>, has_wide_times: bool) -> Self {
        let rank = |meaning: &Meaning| match meaning {
            Meaning::Member(is_payload, ..) => 2 - u8::from(*is_payload),
            Meaning::Label(..) => 3,
            _ => 0,
        };
        let (mut order, mut namer): (Vec<_>, _) = ((0..meanings.len()).collect(), Namer::default());
        order.sort_by_key(|&index| rank(&meanings[index]));
        let (mut fields, mut members) =
            (vec![(String::new(), DataType::Utf8); meanings.len()], foldhash::HashMap::default());
        for index in order {
            fields[index] = match &meanings[index] {
                Meaning::Time => (namer.name("ts", ""), time_type(has_wide_times)),
                Meaning::Key(key @ ("name" | "stream" | "kind" | "host")) => (namer.name(key, ""), DataType::Utf8),
                Meaning::Key(key) => (namer.name(key, ""), DataType::UInt64),
                Meaning::Json(is_payload) => {
                    (namer.name(if *is_payload { "fields" } else { "context" }, ""), DataType::Utf8)
                }
                Meaning::Member(is_payload, name, ty) => {
                    let prefix = if members.contains_key(&(is_payload, name)) {
                        ""
                    } else if *is_payload {
                        "fields_"
                    } else {
                        "context_"
                    };
                    let given = namer.name(name, prefix);
                    members.entry((is_payload, name)).or_insert(given.clone());
                    (given, ty.clone())
                }
                Meaning::Label(is_payload, name) => {
                    (namer.name(&format!("{}_label", members[&(is_payload, name)]), ""), DataType::Utf8)
                }
            };
        }
        Self { schema: schema(fields.into_iter()), meanings }
    }
}

impl EventTable {
    pub fn new(Shape { schema, meanings }: Shape) -> Self {
        let (plans, indexes, last, passing, spare, json) = Default::default();
        Self { rows: Rows::new(schema), meanings, plans, indexes, last, passing, spare, json }
    }

    /// The index of the plan for an event, which holds until the next [`EventTable::extend`].
    #[inline(always)]
    pub fn plan(&mut self, event: Event<'_>) -> usize {
        match self.last {
            Some((class, index)) if class == event.record().class => index,
            _ => self.find_plan(event),
        }
    }

    fn find_plan(&mut self, event: Event<'_>) -> usize {
        let class = event.record().class;
        let index = self.indexes.get(&class).copied().unwrap_or_else(|| {
            let index = self.spare.pop().unwrap_or(self.plans.len());
            self.plans.resize_with(self.plans.len().max(index + 1), Vec::new);
            self.plans[index] = self.sources(event.class());
            if class.is_transient() {
                self.passing.push(index)
            } else {
                _ = self.indexes.insert(class, index)
            }
            index
        });
        self.last = (!class.is_transient()).then_some((class, index));
        index
    }

    fn sources(&self, class: &EventClass) -> Vec<Source> {
        let find = |is_payload: bool, name: &str| {
            if is_payload { class.layout.locate(Scope::Payload, &[name]) } else { class.layout.context(&[name]) }
        };
        let json =
            |fill: fn(&mut Builder, &EventClass)| Source::Json(Box::new(Builder::build(|text| fill(text, class))));
        let source = |meaning: &Meaning| match meaning {
            Meaning::Time => Source::Time,
            Meaning::Key(key) => key_source(key, class),
            Meaning::Member(is_payload, name, ty) => find(*is_payload, name)
                .filter(|field| member_type(&field.ty) == *ty)
                .map_or(Source::Null, Source::Field),
            Meaning::Label(is_payload, name) => {
                find(*is_payload, name).filter(|field| is_labelled(&field.ty)).map_or(Source::Null, Source::Label)
            }
            Meaning::Json(true) if class.layout.scope(Scope::Payload).is_some() => json(json::fields),
            Meaning::Json(false) if json::has_context(class) => json(json::context),
            Meaning::Json(_) => Source::Null,
        };
        self.meanings.iter().map(source).collect()
    }

    /// Adds events, each with its plan. A column at a time, so that the loops do not branch.
    pub fn extend(&mut self, rows: &[(Event<'_>, usize)]) {
        let is_alike = |(a, plan): &(Event<'_>, usize), (b, other): &(Event<'_>, usize)| {
            plan == other && a.batch().stream.clock.is_some() == b.batch().stream.clock.is_some()
        };
        for alike in rows.chunk_by(is_alike) {
            let (events, (first, plan)) = (|| alike.iter().map(|&(event, _)| event), alike[0]);
            let has_time = first.batch().stream.clock.is_some();
            for (source, column) in self.plans[plan].iter_mut().zip(&mut self.rows.columns) {
                match source {
                    Source::Time if has_time => column.times(events().map(Event::time)),
                    Source::Cycles if has_time => column.words(events().map(|event| event.record().cycles)),
                    Source::Stream => column.texts(events().map(|event| event.stream().as_bytes())),
                    Source::Text(text) => column.repeat(text.as_bytes(), alike.len()),
                    Source::Field(field) => column.members(&field.ty, events().map(|event| field.slots(event))),
                    Source::Label(field) => events().for_each(|event| column.label(&field.ty, field.slots(event))),
                    Source::Json(template) => events().for_each(|event| {
                        self.json.truncate(0);
                        template.write(&mut self.json, event);
                        column.bytes(self.json.as_bytes());
                    }),
                    _ => events().for_each(|_| column.null()),
                }
            }
        }
        self.rows.count += rows.len();
        self.spare.append(&mut self.passing);
    }
}

fn key_source(key: &str, class: &EventClass) -> Source {
    match (key, class.trace.env_text("hostname")) {
        ("cycles", _) => Source::Cycles,
        ("stream", _) => Source::Stream,
        ("name", _) => Source::Text(class.name.clone()),
        ("kind", _) => Source::Text(class.kind.as_str().into()),
        ("host", Some(host)) => Source::Text(host.into()),
        _ => {
            let field = json::keys(class).into_iter().find(|(name, _)| *name == key).and_then(|(_, field)| field);
            field
                .filter(|field| matches!(field.ty, Type::Int(_) | Type::Text { .. }))
                .cloned()
                .map_or(Source::Null, Source::Field)
        }
    }
}
