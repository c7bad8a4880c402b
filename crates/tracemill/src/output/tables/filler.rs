//! Deals the events of a run out to their tables, on one thread.

use std::sync::Arc;

use foldhash::HashMap;
use tracemill_core::{Event, Locator, PerClass, Result};

use super::events::{EventTable, JsonBuffer, PlannedEvent};
use super::limits::EmptyValues;
use super::shape::Shape;
use crate::engine::scan::Run;

/// So many events, or so many bytes of them, stay in the cache while their columns are filled.
const EVENTS_AT_ONCE: usize = 1024;
const BYTES_AT_ONCE: usize = 256 << 10;

/// Which tables an event goes to.
pub struct Routes {
    pub shapes: Vec<Arc<Shape>>,
    /// By event name, the index of its table.
    pub indexes: HashMap<String, usize>,
    /// The index of the table of all events.
    pub all: Option<usize>,
    /// `None` if no table has the events' values.
    pub empty_values: Option<EmptyValues>,
}

/// One thread's tables.
#[derive(Default)]
pub struct Filler {
    /// In the order in which they were met.
    pub tables: Vec<IndexedTable>,
    routes: PerClass<Route>,
    /// By a table's index, its place in `tables`.
    places: HashMap<usize, usize>,
    json: JsonBuffer,
}

pub struct IndexedTable {
    /// Among the [`Routes::shapes`].
    pub index: usize,
    pub table: EventTable,
}

/// Where the events of one class go.
struct Route {
    /// Its own table, and that of all events.
    goals: [Option<Goal>; 2],
    /// The scopes whose empty values must be counted.
    suspects: Vec<Locator>,
}

#[derive(Clone, Copy)]
struct Goal {
    /// In [`Filler::tables`].
    place: usize,
    plan: usize,
}

impl Filler {
    /// How many events of a run are added at once.
    pub fn events_at_once(run: &Run) -> usize {
        (run.len() * BYTES_AT_ONCE / run.weight.max(1)).clamp(1, EVENTS_AT_ONCE)
    }

    /// Adds a run's events. Each table that has grown by some of them is shown to `grown`, which may take its rows.
    pub fn fill(
        &mut self,
        routes: &Routes,
        run: &Run,
        mut grown: impl FnMut(&mut IndexedTable) -> Result<()>,
    ) -> Result<()> {
        // By place, each table's events; and the places that have any.
        let mut dealt = Vec::<Vec<PlannedEvent<'_>>>::new();
        let mut used = Vec::new();
        let mut events = run.events().enumerate();
        let at_once = Self::events_at_once(run);
        for _ in 0..run.len().div_ceil(at_once) {
            for (number, event) in events.by_ref().take(at_once) {
                for goal in self.goals(routes, event)? {
                    let Some(Goal { place, plan }) = goal else { continue };
                    if dealt.len() <= place {
                        dealt.resize(self.tables.len(), Vec::new());
                    }
                    if dealt[place].is_empty() {
                        used.push(place);
                    }
                    dealt[place].push(PlannedEvent { event, plan });
                    if let Some(thread) = run.threads.get(number) {
                        self.tables[place].table.add_thread(&thread.facts());
                    }
                }
            }
            for place in used.drain(..) {
                self.tables[place].table.extend(&dealt[place], &mut self.json);
                dealt[place].clear();
                grown(&mut self.tables[place])?;
            }
        }
        Ok(())
    }

    /// The tables that an event goes to, unless it has too many empty values for them.
    #[inline(always)]
    fn goals(&mut self, routes: &Routes, event: Event<'_>) -> Result<[Option<Goal>; 2]> {
        let route = self.routes.get(event, |class| {
            let mut goal = |index: usize| {
                let place = *self.places.entry(index).or_insert_with(|| {
                    self.tables.push(IndexedTable { index, table: EventTable::new(routes.shapes[index].clone()) });
                    self.tables.len() - 1
                });
                Goal { place, plan: self.tables[place].table.plan(event.record().class, class) }
            };
            let goals = [routes.indexes.get(&class.name).copied(), routes.all].map(|index| index.map(&mut goal));
            let is_counted = routes.empty_values.is_some() && goals.iter().any(Option::is_some);
            Route { goals, suspects: if is_counted { EmptyValues::suspects(&class.layout) } else { Vec::new() } }
        });
        if !route.suspects.is_empty()
            && let Some(empty_values) = &routes.empty_values
        {
            empty_values.add(event, &route.suspects)?;
        }
        Ok(route.goals)
    }
}
