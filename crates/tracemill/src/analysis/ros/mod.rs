//! The analysis of ROS 2: which node and topic each callback serves, and when its message was published.
//!
//! [`Graph`] has what the events of initialisation tell, and [`Messages`] follows each from its publisher to a take.

mod graph;
mod messages;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use tracemill_core::{Error, Event, EventClass, Locator, Nanos, Result};

use self::graph::{Definition, Graph, Handle};
use self::messages::{Messages, Transit};
use super::checkpoint::{decode, encode};
use super::meaning::integer;
use super::results::{Delivery, Results};
use super::scene::Scene;
use super::step::{Analysis, Boundary, Step};
use super::system::Setup;
use crate::engine::select::Pick;

const CALLBACK_START: &str = "ros2:callback_start";

#[derive(Serialize, Deserialize)]
pub struct Ros {
    graph: Graph,
    messages: Messages,
}

pub enum Plan {
    Define(Definition),
    Transit(Transit),
    CallbackBegins(Locator),
    CallbackEnds,
}

impl Ros {
    /// `None` if the trace has no callbacks.
    pub fn new(setup: &Setup) -> Option<Self> {
        let has_stamps = setup.opened.catalog.iter().any(|class| matches!(Transit::of(class), Some(Transit::Stamp(_))));
        let has_callbacks = setup.source_ids().any(|source| setup.declared(source).has(CALLBACK_START));
        has_callbacks.then(|| Self { graph: Graph::default(), messages: Messages::new(has_stamps) })
    }

    /// For a job that has nothing to say without callbacks.
    pub fn required(setup: &Setup) -> Result<Self> {
        Self::new(setup).ok_or_else(|| {
            Error::new("the trace has no callbacks of ROS 2").advise(
                "Record them with `ros2 trace`, or with `lttng enable-event -u 'ros2:*'` and `lttng add-context -u \
                 -t vpid -t vtid -t procname`, before the nodes start.",
            )
        })
    }

    fn plan_of(class: &EventClass) -> Option<Plan> {
        match class.name.as_str() {
            CALLBACK_START => integer(class, &["callback"]).map(Plan::CallbackBegins),
            "ros2:callback_end" => Some(Plan::CallbackEnds),
            _ => Definition::of(class).map(Plan::Define).or_else(|| Transit::of(class).map(Plan::Transit)),
        }
    }
}

impl Analysis for Ros {
    type Plan = Plan;

    fn plan(&mut self, _: &mut Scene, event: Event<'_>) -> Option<Plan> {
        Self::plan_of(event.class())
    }

    fn event(&mut self, step: &mut Step<'_>, plan: &Plan, event: Event<'_>, results: &mut impl Results) -> bool {
        let process = step.scene.threads().get(step.thread).process;
        match plan {
            Plan::Define(definition) => self.graph.define(definition, process, event, &mut step.scene.tables.names),
            Plan::Transit(transit) => self.messages.follow(transit, &self.graph, step, event),
            Plan::CallbackBegins(handle) => {
                let callback = self.graph.callback(Handle { process, address: handle.slot(event) });
                step.scene.tables.subjects.callbacks.insert(step.thread, callback);
                let publication = self.messages.deliver(step.thread, callback.topic);
                if let Some(topic) = callback.topic.filter(|_| step.pick == Pick::Yes) {
                    let message =
                        Delivery { topic, time: step.time, subscriber: step.thread, node: callback.node, publication };
                    results.delivery(step.scene, &message);
                }
            }
            Plan::CallbackEnds => {
                step.scene.tables.subjects.callbacks.remove(&step.thread);
            }
        }
        false
    }

    fn boundary(&mut self, scene: &mut Scene, boundary: Boundary, _: Nanos, _: &mut dyn Results) {
        let setup = &scene.system.setup;
        if let Boundary::GapBegins(stream) | Boundary::GapEnds(stream) = boundary
            && setup.declared(setup.opened.stream(stream).source).has(CALLBACK_START)
        {
            self.messages.interrupt();
            scene.tables.subjects.callbacks = Default::default();
        }
    }

    fn save(&self) -> Result<Vec<u8>> {
        encode(self)
    }

    fn restore(&mut self, saved: &[u8], _: &mut Scene, _: &mut dyn Results) -> Result<()> {
        *self = decode(saved)?;
        Ok(())
    }
}
