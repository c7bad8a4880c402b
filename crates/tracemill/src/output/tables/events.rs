//! Fills the table of one event name, or the table of all events.
//!
//! Each class has a plan. Of the table's own columns, that names only those that the class has values for. The others
//! fall behind, and are padded with nulls when they are next written or the rows are read. So an event costs its own
//! width, not the table's.

use std::sync::Arc;

use tracemill_core::cpu::accelerated;
use tracemill_core::{ClassId, Event, EventClass, Locator, Scope, Type};

use super::column::{Column, Form, Rows};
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
    /// For each common column, whether all plans have had the same source for it.
    is_uniform: Vec<bool>,
    /// The plans of classes that end with their batch, and those of them that can be used again.
    passing: Vec<usize>,
    spare: Vec<usize>,
}

/// An event that is to be added.
#[derive(Clone, Copy)]
pub struct PlannedEvent<'a> {
    pub event: Event<'a>,
    /// What [`EventTable::plan`] gave for its class.
    pub plan: usize,
}

/// Where a column of JSON is made. One serves all tables of a thread.
#[derive(Default)]
pub struct JsonBuffer {
    joined: Out,
    ends: Vec<Option<usize>>,
}

/// Where the events of one class have their values.
#[derive(Default)]
struct Plan {
    /// For each of the common columns.
    common: Vec<Source>,
    /// Each with the index of its column.
    fields: Vec<(usize, Locator)>,
    labels: Vec<(usize, Locator)>,
    walks: Vec<Walk>,
}

enum Source {
    /// The class has no such value, or the column needs no plan.
    None,
    Text(String),
    Field(Locator),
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
            rows: empty_rows(&shape),
            is_uniform: vec![true; shape.common.len()],
            shape,
            plans: Vec::new(),
            passing: Vec::new(),
            spare: Vec::new(),
        }
    }

    /// Makes the plan for a class, and gives its index. For a transient class, that holds until the next
    /// [`EventTable::extend`].
    pub fn plan(&mut self, id: ClassId, class: &EventClass) -> usize {
        let plan = Plan::new(&self.shape, class);
        for (column, earlier) in self.plans.iter().take(1).flat_map(|first| first.common.iter().enumerate()) {
            self.is_uniform[column] &= earlier.is_same(&plan.common[column]);
        }
        let index = self.spare.pop().unwrap_or(self.plans.len());
        self.plans.resize_with(self.plans.len().max(index + 1), Plan::default);
        self.plans[index] = plan;
        if id.is_transient() {
            self.passing.push(index);
        }
        index
    }

    /// Gives the rows away, with their memory.
    pub fn take_rows(&mut self) -> Rows {
        std::mem::replace(&mut self.rows, empty_rows(&self.shape))
    }

    /// Fills the next row of the column of threads, if there is one, which is the last.
    pub fn add_thread(&mut self, thread: &ThreadFacts<'_>) {
        if let Some(column) = self.rows.columns.last_mut().filter(|_| self.shape.has_thread) {
            column.thread(thread);
        }
    }

    /// Adds events. A column at a time, so that the loops do not branch.
    pub fn extend(&mut self, events: &[PlannedEvent<'_>], json: &mut JsonBuffer) {
        for index in 0..self.shape.common.len() {
            self.extend_common(index, events, json);
        }
        if self.shape.own.is_empty() {
            self.rows.count += events.len();
        } else {
            events.chunk_by(|one, next| one.plan == next.plan).for_each(|alike| self.extend_own(alike));
        }
        self.spare.append(&mut self.passing);
    }

    fn extend_common(&mut self, index: usize, events: &[PlannedEvent<'_>], json: &mut JsonBuffer) {
        let column = &mut self.rows.columns[index];
        let source = |planned: &PlannedEvent<'_>| &self.plans[planned.plan].common[index];
        let uniform = self.is_uniform[index].then(|| source(&events[0]));
        match (self.shape.common[index], uniform) {
            (Common::Text(_) | Common::Number(_), Some(Source::None)) => column.pad_to(self.rows.count + events.len()),
            (_, Some(Source::Text(text))) => column.repeat_code(text.as_bytes(), events.len()),
            (Common::Number(_), Some(Source::Field(field))) => {
                column.fields(field, events.iter().map(|planned| planned.event));
            }
            (Common::Time, _) => column.times(events.iter().map(|planned| planned.event.ts())),
            (Common::Cycles, _) => column.numbers(events.iter().map(|planned| planned.event.cycles())),
            (Common::Stream, _) => column.codes(
                events.iter(),
                |planned| Some(planned.event.batch().stream_id.0),
                |planned| Some(planned.event.stream().as_bytes()),
            ),
            (Common::Text(_), _) => column.codes(
                events.iter(),
                |planned| {
                    let class = planned.event.record().class;
                    (matches!(source(planned), Source::Text(_)) && !class.is_transient()).then_some(class.0)
                },
                |planned| match source(planned) {
                    Source::Text(text) => Some(text.as_bytes()),
                    Source::Field(field) => {
                        Some(field.slots(planned.event).text(matches!(field.ty, Type::Text { padded: true, .. })))
                    }
                    _ => None,
                },
            ),
            (Common::Number(_), _) => column.numbers(events.iter().map(|planned| match source(planned) {
                Source::Field(field) => Some(field.slots(planned.event).take()),
                _ => None,
            })),
            (Common::Json(_), _) => {
                json.write(events, &mut self.plans, index);
                column.joined_texts(json.joined.as_bytes(), &json.ends);
            }
        }
    }

    /// Adds the members of events that have one plan.
    fn extend_own(&mut self, alike: &[PlannedEvent<'_>]) {
        let events = || alike.iter().map(|planned| planned.event);
        let plan = &self.plans[alike[0].plan];
        for (index, field) in &plan.fields {
            let column = &mut self.rows.columns[*index];
            column.pad_to(self.rows.count);
            column.fields(field, events());
        }
        for (index, field) in &plan.labels {
            let column = &mut self.rows.columns[*index];
            column.pad_to(self.rows.count);
            events().for_each(|event| column.label(&field.ty, field.slots(event)));
        }
        for walk in &plan.walks {
            for (event, row) in events().zip(self.rows.count..) {
                walk.fill(event, row, &mut self.rows.columns);
            }
        }
        self.rows.count += alike.len();
    }
}

fn empty_rows(shape: &Shape) -> Rows {
    let mut rows = Rows::new(shape.schema.clone());
    for (column, common) in rows.columns.iter_mut().zip(&shape.common) {
        if common.is_coded() {
            column.form = Form::Codes;
        }
    }
    rows
}

impl JsonBuffer {
    /// Takes the events' texts for the common column at `index`.
    fn write(&mut self, events: &[PlannedEvent<'_>], plans: &mut [Plan], index: usize) {
        self.joined.truncate(0);
        self.ends.clear();
        accelerated(
            #[inline(always)]
            |_| {
                for planned in events {
                    let Source::Json(template) = &mut plans[planned.plan].common[index] else {
                        self.ends.push(None);
                        continue;
                    };
                    template.write(&mut self.joined, planned.event);
                    self.ends.push(Some(self.joined.len()));
                }
            },
        );
    }
}

impl Plan {
    fn new(shape: &Shape, class: &EventClass) -> Self {
        let common = shape.common.iter().map(|&column| Source::new(column, class)).collect();
        let mut plan = Self { common, ..Self::default() };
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
            self.fields.extend(placement.value_column.and_then(|index| Some((index, locate()?))));
            self.labels.extend(placement.label_column.and_then(|index| Some((index, locate()?))));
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

impl Source {
    /// Templates, and fields at no fixed place, are not compared.
    fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::None, Self::None) => true,
            (Self::Text(own), Self::Text(other)) => own == other,
            (Self::Field(own), Self::Field(other)) => {
                own.shared == other.shared && own.fixed_offset().is_some_and(|own| other.fixed_offset() == Some(own))
            }
            _ => false,
        }
    }

    fn new(column: Common, class: &EventClass) -> Self {
        let json = |fill: fn(&mut Builder, &EventClass)| Self::Json(Box::new(Builder::build(|text| fill(text, class))));
        match column {
            Common::Text(key) | Common::Number(key) => match Access::key(key, class) {
                Some(Access::Text(text)) => Self::Text(text),
                Some(Access::Field { locator, .. }) => Self::Field(locator),
                _ => Self::None,
            },
            Common::Json(Part::Payload) if class.layout.scope(Scope::Payload).is_some() => json(json::fields),
            Common::Json(Part::Context) if json::has_context(class) => {
                json(|text, class| json::context(text, class, false))
            }
            _ => Self::None,
        }
    }
}
