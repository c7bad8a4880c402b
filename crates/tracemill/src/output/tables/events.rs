//! Fills the table of one event name, or the table of all events.
//!
//! Each class has a plan, which names only the columns that it has values for. The others fall behind, and are padded
//! with nulls when they are next written or the batch is finished. So an event costs its own width, not the table's.

use std::sync::Arc;

use tracemill_core::{ClassId, Event, EventClass, Locator, Scope, Type};

use super::column::{Column, Rows};
use super::shape::{Common, Own, Part, Shape};
use crate::engine::field::{Access, ThreadFacts};
use crate::output::print::json;
use crate::output::print::out::Out;
use crate::output::print::template::{Builder, Template};

/// A locator passes all members before its own. So a scope with more members than this is walked once instead.
const MAX_LOCATED_MEMBERS: usize = 128;

pub struct EventTable {
    pub rows: Rows,
    shape: Arc<Shape>,
    plans: Vec<Plan>,
    indexes: foldhash::HashMap<ClassId, usize>,
    /// The class of the last event and its plan's index, which spare most lookups.
    last: Option<(ClassId, usize)>,
    /// The plans of classes that end with their batch, and those of them that can be used again.
    passing: Vec<usize>,
    spare: Vec<usize>,
    json: Out,
}

/// Where the events of one class have their values.
#[derive(Default)]
struct Plan {
    /// Each with the index of its column.
    sources: Vec<(usize, Source)>,
    walks: Vec<Walk>,
}

enum Source {
    Time,
    Cycles,
    Stream,
    Text(String),
    Field(Locator),
    Label(Locator),
    Json(Box<Template>),
}

/// A whole scope, and for each of its members the columns.
struct Walk {
    start: Locator,
    members: Vec<Placement>,
}

struct Placement {
    ty: Type,
    value_column: Option<usize>,
    label_column: Option<usize>,
}

impl EventTable {
    pub fn new(shape: Arc<Shape>) -> Self {
        Self {
            rows: Rows::new(shape.schema.clone()),
            shape,
            plans: Vec::new(),
            indexes: foldhash::HashMap::default(),
            last: None,
            passing: Vec::new(),
            spare: Vec::new(),
            json: Out::default(),
        }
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
            self.plans.resize_with(self.plans.len().max(index + 1), Plan::default);
            self.plans[index] = Plan::new(&self.shape, event.class());
            if class.is_transient() {
                self.passing.push(index);
            } else {
                self.indexes.insert(class, index);
            }
            index
        });
        self.last = (!class.is_transient()).then_some((class, index));
        index
    }

    /// Fills the next row of the column of threads, if there is one, which is the last.
    pub fn add_thread(&mut self, thread: &ThreadFacts<'_>) {
        if let Some(column) = self.rows.columns.last_mut().filter(|_| self.shape.has_thread) {
            column.thread(thread);
        }
    }

    /// Adds events, each with its plan. A column at a time, so that the loops do not branch.
    pub fn extend(&mut self, rows: &[(Event<'_>, usize)]) {
        let is_alike = |(a, plan): &(Event<'_>, usize), (b, other): &(Event<'_>, usize)| {
            plan == other && a.batch().stream.clock.is_some() == b.batch().stream.clock.is_some()
        };
        for alike in rows.chunk_by(is_alike) {
            let events = || alike.iter().map(|&(event, _)| event);
            let (first, plan) = alike[0];
            let has_time = first.batch().stream.clock.is_some();
            let plan = &mut self.plans[plan];
            for (index, source) in &mut plan.sources {
                let column = &mut self.rows.columns[*index];
                column.pad_to(self.rows.count);
                match source {
                    Source::Time | Source::Cycles if !has_time => {}
                    Source::Time => column.times(events().map(Event::time)),
                    Source::Cycles => column.words(events().map(|event| event.record().cycles)),
                    Source::Stream => column.texts(events().map(|event| event.stream().as_bytes())),
                    Source::Text(text) => column.repeat(text.as_bytes(), alike.len()),
                    Source::Field(field) => column.members(&field.ty, events().map(|event| field.slots(event))),
                    Source::Label(field) => events().for_each(|event| column.label(&field.ty, field.slots(event))),
                    Source::Json(template) => events().for_each(|event| {
                        self.json.truncate(0);
                        template.write(&mut self.json, event);
                        column.bytes(self.json.as_bytes());
                    }),
                }
            }
            for walk in &plan.walks {
                for (event, row) in events().zip(self.rows.count..) {
                    walk.fill(event, row, &mut self.rows.columns);
                }
            }
            self.rows.count += alike.len();
        }
        self.spare.append(&mut self.passing);
    }
}

impl Plan {
    fn new(shape: &Shape, class: &EventClass) -> Self {
        let mut plan = Self::default();
        for (index, &column) in shape.common.iter().enumerate() {
            plan.sources.extend(common_source(column, class).map(|source| (index, source)));
        }
        if !shape.own.is_empty() {
            for scope in Scope::ALL {
                plan.add_members(shape, class, scope);
            }
        }
        plan
    }

    fn add_members(&mut self, shape: &Shape, class: &EventClass, scope: Scope) {
        let members = class.layout.members(scope);
        let mut placements = Vec::new();
        // Of members with one name, the first counts.
        let mut taken = foldhash::HashSet::default();
        for member in members {
            let [value_column, label_column] = Own::of(&class.layout, scope, member)
                .map(|column| shape.own.get(&column?).copied().filter(|&index| taken.insert(index)));
            placements.push(Placement { ty: member.ty.clone(), value_column, label_column });
        }
        if members.len() > MAX_LOCATED_MEMBERS {
            self.walks.extend(class.layout.locate(scope, &[]).map(|start| Walk { start, members: placements }));
            return;
        }
        for (member, placement) in members.iter().zip(placements) {
            let locate = || class.layout.locate(scope, &[&member.name]).filter(|field| field.ty == member.ty);
            self.sources.extend(placement.value_column.and_then(|index| Some((index, Source::Field(locate()?)))));
            self.sources.extend(placement.label_column.and_then(|index| Some((index, Source::Label(locate()?)))));
        }
    }
}

impl Walk {
    #[inline(never)]
    fn fill(&self, event: Event<'_>, row: usize, columns: &mut [Column]) {
        let mut slots = self.start.slots(event);
        for Placement { ty, value_column, label_column } in &self.members {
            if let Some(index) = *label_column {
                columns[index].pad_to(row);
                columns[index].label(ty, slots);
            }
            match *value_column {
                Some(index) => {
                    columns[index].pad_to(row);
                    columns[index].member(ty, &mut slots);
                }
                None => slots.skip(ty),
            }
        }
    }
}

fn common_source(column: Common, class: &EventClass) -> Option<Source> {
    let json = |fill: fn(&mut Builder, &EventClass)| Source::Json(Box::new(Builder::build(|text| fill(text, class))));
    match column {
        Common::Key(key) => key_source(key, class),
        Common::Json(Part::Payload) => class.layout.scope(Scope::Payload).map(|_| json(json::fields)),
        Common::Json(Part::Context) => {
            json::has_context(class).then(|| json(|text, class| json::context(text, class, false)))
        }
    }
}

fn key_source(key: &str, class: &EventClass) -> Option<Source> {
    Some(match Access::key(key, class)? {
        Access::Time => Source::Time,
        Access::Cycles => Source::Cycles,
        Access::Stream => Source::Stream,
        Access::Text(text) => Source::Text(text),
        Access::Field { locator, .. } => Source::Field(locator),
        Access::Thread(_) => return None,
    })
}
