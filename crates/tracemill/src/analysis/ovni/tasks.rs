//! Task types, tasks and their bodies. Each process numbers its own, for each model.
//!
//! A body is created, then runs, may pause and go on, and ends. A thread's bodies nest, and only the innermost can change.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::hand::{Hand, MAX_DEPTH};
use super::labels::value_of_type;
use super::models::{MODELS, Model, Tasks as Rules};
use super::operation::{Put, Verb};
use super::register::Register;
use super::thread::Body;

/// A task's number in the register has these flags, and above them one more than the place of its type.
const IS_BEGUN: u32 = 1;
const HAS_ENDED: u32 = 2;
const IS_PARALLEL: u32 = 4;
const TYPE_SHIFT: u32 = 3;

#[derive(Default, Serialize, Deserialize)]
pub struct Tasks {
    /// By space and id, a place in `values`.
    types: HashMap<(usize, u32), u32>,
    /// Of each type, its value in Paraver.
    values: Vec<i64>,
    /// By body and task. A parallel task's bodies have only their flags.
    register: Register,
}

impl Tasks {
    pub fn define_type(&mut self, hand: &mut Hand<'_>, model: usize, id: u32, label: &[u8]) {
        let unlabelled = format!("(unlabeled task type {id})");
        let value = add_label(hand, model, if label.is_empty() { unlabelled.as_bytes() } else { label });
        if id == 0 {
            hand.breach("no task type has the id 0");
        }
        if self.types.insert((space(hand, model), id), self.values.len() as u32).is_some() {
            hand.breach(format_args!("the task type {id} is declared already"));
        }
        self.values.push(value);
    }

    pub fn create(&mut self, hand: &mut Hand<'_>, model: usize, task: u32, of_type: u32, is_parallel: bool) {
        let place = self.place_of_type(hand, model, of_type);
        let entry = self.register.entry(space(hand, model), task.into());
        if *entry >> TYPE_SHIFT != 0 {
            hand.breach(format_args!("the task {task} exists already"));
        }
        *entry = (place + 1) << TYPE_SHIFT | if is_parallel { IS_PARALLEL } else { 0 };
    }

    pub fn share(&mut self, hand: &mut Hand<'_>, model: usize, put: Put, of_type: u32) {
        let place = self.place_of_type(hand, model, of_type);
        hand.put(put, rules(model).label, self.values[place as usize]);
    }

    pub fn act(&mut self, hand: &mut Hand<'_>, model: usize, verb: Verb, task: u32, body: Option<u32>) {
        let entry = *self.register.entry(space(hand, model), task.into());
        let label = match (entry >> TYPE_SHIFT).checked_sub(1) {
            Some(place) => self.values[place as usize],
            None => {
                hand.breach(format_args!("the task {task} was not created"));
                add_label(hand, model, format!("{} task of unknown type", MODELS[model].title).as_bytes())
            }
        };
        let is_parallel = entry & IS_PARALLEL != 0;
        match (is_parallel, body) {
            _ if task == 0 => hand.breach("no task has the id 0"),
            (true, Some(0) | None) => hand.breach(format_args!("the parallel task {task} needs a body id from 1 on")),
            (false, Some(1..)) => {
                hand.breach(format_args!("the task {task} is not parallel, so its body id must be 0"))
            }
            _ => {}
        }
        let id = body.filter(|_| is_parallel).unwrap_or(0);
        let body = Body { model, task, id, label, is_paused: false };
        match verb {
            Verb::Begin => self.begin(hand, body),
            Verb::End => self.end(hand, body),
            Verb::Pause | Verb::Resume => turn(hand, body, verb == Verb::Pause),
        }
        if rules(model).in_body.is_some() {
            show_innermost(hand, model);
        }
    }

    fn begin(&mut self, hand: &mut Hand<'_>, body: Body) {
        let rules = rules(body.model);
        let flags = self.flags(hand, body);
        if *flags & IS_BEGUN != 0 {
            hand.breach(format_args!("{} has begun already", named(body)));
        } else if *flags & HAS_ENDED != 0 && (!rules.can_run_again || body.id != 0) {
            hand.breach(format_args!("{} has ended, and cannot run again", named(body)));
        }
        if let Some(outer) = innermost(hand, body.model).filter(|outer| !outer.is_paused && !rules.can_nest) {
            hand.breach(format_args!("{} begins within {}, which is not paused", named(body), named(outer)));
        }
        if hand.thread.bodies.len() == MAX_DEPTH {
            return hand.breach(format_args!("tasks are nested over {MAX_DEPTH} deep"));
        }
        *flags |= IS_BEGUN;
        hand.thread.bodies.push(body);
        put_body(hand, Put::Push, body);
    }

    fn end(&mut self, hand: &mut Hand<'_>, body: Body) {
        let Some(depth) = find(hand, body) else { return };
        // Those within it have ended too.
        for place in (depth..hand.thread.bodies.len()).rev() {
            if hand.thread.bodies[place].model != body.model {
                continue;
            }
            let ended = hand.thread.bodies.remove(place);
            if ended.is_paused {
                hand.breach(format_args!("{} ends while it is paused", named(ended)));
            }
            let flags = self.flags(hand, ended);
            *flags = *flags & !IS_BEGUN | HAS_ENDED;
            put_body(hand, Put::Pop, ended);
        }
    }

    fn flags(&mut self, hand: &Hand<'_>, body: Body) -> &mut u32 {
        self.register.entry(space(hand, body.model), u64::from(body.id) << 32 | u64::from(body.task))
    }

    /// One that is not declared gets a label of its id.
    fn place_of_type(&mut self, hand: &mut Hand<'_>, model: usize, id: u32) -> u32 {
        if let Some(&place) = self.types.get(&(space(hand, model), id)) {
            return place;
        }
        hand.breach(format_args!("the task type {id} is not declared"));
        self.define_type(hand, model, id, format!("{} type {id}", MODELS[model].title).as_bytes());
        self.values.len() as u32 - 1
    }
}

/// Pauses a body, or has it go on.
fn turn(hand: &mut Hand<'_>, body: Body, pauses: bool) {
    if pauses && body.id != 0 {
        hand.breach(format_args!("{} is parallel, and cannot pause", named(body)));
    }
    let Some(depth) = find(hand, body) else { return };
    if std::mem::replace(&mut hand.thread.bodies[depth].is_paused, pauses) == pauses {
        hand.breach(format_args!("{} is {} already", named(body), if pauses { "paused" } else { "running" }));
    }
}

/// Its place among the thread's bodies, where it should be its model's innermost.
fn find(hand: &mut Hand<'_>, body: Body) -> Option<usize> {
    let is_it = |own: &Body| (own.model, own.task, own.id) == (body.model, body.task, body.id);
    let depth = hand.thread.bodies.iter().rposition(is_it);
    match innermost(hand, body.model) {
        Some(innermost) if is_it(&innermost) => {}
        Some(innermost) if depth.is_some() => {
            hand.breach(format_args!("{} is not the innermost, which is {}", named(body), named(innermost)));
        }
        _ => hand.breach(format_args!("{} has not begun on this thread", named(body))),
    }
    depth
}

fn put_body(hand: &mut Hand<'_>, put: Put, body: Body) {
    let rules = rules(body.model);
    match MODELS[body.model].subsystem.zip(rules.in_body) {
        Some((subsystem, in_body)) => hand.put(put, subsystem, in_body),
        None => {
            hand.put(put, rules.label, body.label);
            hand.put(put, rules.id, body.task.into());
        }
    }
}

/// Sets the channels that tell of the task that runs, or empties them.
fn show_innermost(hand: &mut Hand<'_>, model: usize) {
    let rules = rules(model);
    let running = innermost(hand, model).filter(|body| !body.is_paused);
    let values = running.map_or([0; 5], |body| {
        let application = hand.thread.application.unwrap_or(0);
        let rank = hand.thread.rank.map_or(0, |rank| rank.saturating_add(1));
        [body.task.into(), body.label, application, rank, body.id.max(1).into()]
    });
    let channels = [Some(rules.id), Some(rules.label), rules.application, rules.rank, rules.body];
    for (channel, value) in channels.into_iter().zip(values) {
        if let Some(channel) = channel {
            hand.set(channel, value);
        }
    }
}

fn innermost(hand: &Hand<'_>, model: usize) -> Option<Body> {
    hand.thread.bodies.iter().rfind(|body| body.model == model).copied()
}

fn add_label(hand: &mut Hand<'_>, model: usize, label: &[u8]) -> i64 {
    let value = value_of_type(label);
    let text = String::from_utf8_lossy(label);
    hand.labels.add(rules(model).label, value, &text, &text);
    value
}

fn space(hand: &Hand<'_>, model: usize) -> usize {
    hand.thread.process * MODELS.len() + model
}

fn rules(model: usize) -> &'static Rules {
    let Model { tasks, .. } = &MODELS[model];
    tasks.as_ref().expect("only a model with tasks has their events")
}

fn named(body: Body) -> String {
    match body.id {
        0 => format!("the task {}", body.task),
        id => format!("the body {id} of the task {}", body.task),
    }
}
