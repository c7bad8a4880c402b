//! What the events of one class do to the machine.

use tracemill_core::{EventClass, Locator};

use super::channels::{ABSORBING, Channel, KERNEL, NOSV, PROGRESSING, RESTING};
use super::labels::Labels;
use super::models::{HUNGRY, MODELS, Model, OFF_CPU};
use super::thread::State;
use crate::analysis::meaning::{integer, payload};

pub struct Operation {
    /// A place among the models. An unknown event has the first's.
    pub(super) model: usize,
    pub(super) effect: Effect,
}

pub(super) enum Effect {
    Nothing,
    /// No model has the code.
    Unknown,
    /// The payload lacks a field.
    Short,
    Put(Put, Channel, i64),
    Start {
        cpu: Locator,
    },
    Enter(State),
    Pin {
        cpu: Locator,
    },
    PinOther {
        cpu: Locator,
        tid: Locator,
    },
    Mark {
        put: Put,
        mark: Locator,
        value: Locator,
    },
    Count {
        values: Locator,
        first: Locator,
    },
    DefineType {
        id: Locator,
        label: Locator,
    },
    Create {
        task: Locator,
        of_type: Locator,
        is_parallel: bool,
    },
    /// Older traces have no body.
    Task {
        verb: Verb,
        task: Locator,
        body: Option<Locator>,
    },
    /// A work-sharing region of OpenMP.
    Share {
        put: Put,
        of_type: Locator,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Put {
    Push,
    Pop,
    Set,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verb {
    Begin,
    Pause,
    Resume,
    End,
}

/// Every ovni event has these two members, also in a copy in another format.
pub fn is_ovni_class(class: &EventClass) -> bool {
    payload(class, "payload").is_some() && class.layout.keys.host.is_some() && class.name.chars().count() == 3
}

impl Operation {
    /// It adds the label of a value that the class pushes.
    pub(super) fn of(class: &EventClass, labels: &mut Labels) -> Self {
        let Some(model) = MODELS.iter().position(|model| class.name.starts_with(model.letter)) else {
            return Self { model: 0, effect: Effect::Unknown };
        };
        let effect = match MODELS[model].half(&class.name) {
            Some((channel, value, true)) => {
                let span = class.span_name().unwrap_or(&class.name);
                labels.add(channel, value, span.split_once(' ').map_or(span, |(_, text)| text), span);
                Effect::Put(Put::Push, channel, value)
            }
            Some((channel, value, false)) => Effect::Put(Put::Pop, channel, value),
            None => effect_of(class, &MODELS[model]).unwrap_or(Effect::Short),
        };
        Self { model, effect }
    }
}

/// For an event of no pair. `None` if it lacks a field.
fn effect_of(class: &EventClass, model: &Model) -> Option<Effect> {
    let field = |name| integer(class, &[name]);
    let task = |verb| Some(Effect::Task { verb, task: field("taskid")?, body: field("bodyid") });
    let mark = |put| Some(Effect::Mark { put, mark: field("type")?, value: field("value")? });
    let progress = |value| Some(Effect::Put(Put::Set, model.progress?, value));
    let code = class.name.as_str();
    Some(match code {
        "OHx" => Effect::Start { cpu: field("cpu")? },
        "OHr" => Effect::Enter(State::Running),
        "OHp" => Effect::Enter(State::Paused),
        "OHe" => Effect::Enter(State::Dead),
        "OHc" => Effect::Enter(State::Cooling),
        "OHw" => Effect::Enter(State::Warming),
        "OAs" => Effect::Pin { cpu: field("cpu")? },
        "OAr" => Effect::PinOther { cpu: field("cpu")?, tid: field("tid")? },
        "OM[" => mark(Put::Push)?,
        "OM]" => mark(Put::Pop)?,
        "OM=" => mark(Put::Set)?,
        "KCO" => Effect::Put(Put::Push, KERNEL, OFF_CPU),
        "KCI" => Effect::Put(Put::Pop, KERNEL, OFF_CPU),
        "VSh" => Effect::Put(Put::Push, NOSV, HUNGRY),
        "VSf" => Effect::Put(Put::Pop, NOSV, HUNGRY),
        "VPp" | "6Pp" => progress(PROGRESSING)?,
        "VPr" | "6Pr" => progress(RESTING)?,
        "VPa" | "6Pa" => progress(ABSORBING)?,
        "VWC" => Effect::Count { values: payload(class, "payload")?, first: field("value")? },
        "VYc" | "6Yc" | "POc" => Effect::DefineType { id: field("typeid")?, label: payload(class, "label")? },
        "VTc" | "VTC" | "6Tc" | "PPc" => {
            Effect::Create { task: field("taskid")?, of_type: field("typeid")?, is_parallel: code == "VTC" }
        }
        "VTx" | "6Tx" | "PPx" => task(Verb::Begin)?,
        "VTp" | "6Tp" => task(Verb::Pause)?,
        "VTr" | "6Tr" => task(Verb::Resume)?,
        "VTe" | "6Te" | "PPe" => task(Verb::End)?,
        "PQx" => Effect::Share { put: Put::Push, of_type: field("typeid")? },
        "PQe" => Effect::Share { put: Put::Pop, of_type: field("typeid")? },
        _ if model.ignored.split(' ').any(|own| !own.is_empty() && code.starts_with(own)) => Effect::Nothing,
        _ => Effect::Unknown,
    })
}
