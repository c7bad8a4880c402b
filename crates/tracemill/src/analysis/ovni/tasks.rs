//! Task types, tasks and their bodies. Each process numbers its own, for each model.
//!
//! A body is created, then runs, may pause and go on, and ends. A thread's bodies nest, and only the innermost can change.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::editor::{Editor, MAX_DEPTH};
use super::labels::value_of_type;
use super::models::{MODELS, Model, TaskRules};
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
    /// A parallel task's bodies have only their flags.
    register: Register,
}

impl Tasks {
    pub fn define_type(&mut self, editor: &mut Editor<'_>, model: usize, id: u32, label: &[u8]) {
        let unlabelled = format!("(unlabeled task type {id})");
        let value = add_label(editor, model, if label.is_empty() { unlabelled.as_bytes() } else { label });
        if id == 0 {
            editor.breach("no task type has the id 0");
        }
        if self.types.insert((space(editor, model), id), self.values.len() as u32).is_some() {
            editor.breach(format_args!("the task type {id} is declared already"));
        }
        self.values.push(value);
    }

    pub fn create(&mut self, editor: &mut Editor<'_>, model: usize, task: u32, of_type: u32, is_parallel: bool) {
        let place = self.place_of_type(editor, model, of_type);
        let entry = self.register.entry(space(editor, model), task.into());
        if *entry >> TYPE_SHIFT != 0 {
            editor.breach(format_args!("the task {task} exists already"));
        }
        *entry = (place + 1) << TYPE_SHIFT | if is_parallel { IS_PARALLEL } else { 0 };
    }

    pub fn share(&mut self, editor: &mut Editor<'_>, model: usize, put: Put, of_type: u32) {
        let place = self.place_of_type(editor, model, of_type);
        editor.put(put, rules(model).label, self.values[place as usize]);
    }

    pub fn act(&mut self, editor: &mut Editor<'_>, model: usize, verb: Verb, task: u32, body: Option<u32>) {
        let entry = *self.register.entry(space(editor, model), task.into());
        let label = match (entry >> TYPE_SHIFT).checked_sub(1) {
            Some(place) => self.values[place as usize],
            None => {
                editor.breach(format_args!("the task {task} was not created"));
                add_label(editor, model, format!("{} task of unknown type", MODELS[model].title).as_bytes())
            }
        };
        let is_parallel = entry & IS_PARALLEL != 0;
        match (is_parallel, body) {
            _ if task == 0 => editor.breach("no task has the id 0"),
            (true, Some(0) | None) => editor.breach(format_args!("the parallel task {task} needs a body id from 1 on")),
            (false, Some(1..)) => {
                editor.breach(format_args!("the task {task} is not parallel, so its body id must be 0"))
            }
            _ => {}
        }
        let id = body.filter(|_| is_parallel).unwrap_or(0);
        let body = Body { model, task, id, label, is_paused: false };
        match verb {
            Verb::Begin => self.begin(editor, body),
            Verb::End => self.end(editor, body),
            Verb::Pause | Verb::Resume => turn(editor, body, verb == Verb::Pause),
        }
        if rules(model).in_body.is_some() {
            show_innermost(editor, model);
        }
    }

    fn begin(&mut self, editor: &mut Editor<'_>, body: Body) {
        let rules = rules(body.model);
        let flags = self.flags(editor, body);
        if *flags & IS_BEGUN != 0 {
            editor.breach(format_args!("{} has begun already", named(body)));
        } else if *flags & HAS_ENDED != 0 && (!rules.can_run_again || body.id != 0) {
            editor.breach(format_args!("{} has ended, and cannot run again", named(body)));
        }
        if let Some(outer) = innermost(editor, body.model).filter(|outer| !outer.is_paused && !rules.can_nest) {
            editor.breach(format_args!("{} begins within {}, which is not paused", named(body), named(outer)));
        }
        if editor.thread.bodies.len() == MAX_DEPTH {
            return editor.breach(format_args!("tasks are nested over {MAX_DEPTH} deep"));
        }
        *flags |= IS_BEGUN;
        editor.thread.bodies.push(body);
        put_body(editor, Put::Push, body);
    }

    fn end(&mut self, editor: &mut Editor<'_>, body: Body) {
        let Some(depth) = find(editor, body) else { return };
        // Those within it have ended too.
        for place in (depth..editor.thread.bodies.len()).rev() {
            if editor.thread.bodies[place].model != body.model {
                continue;
            }
            let ended = editor.thread.bodies.remove(place);
            if ended.is_paused {
                editor.breach(format_args!("{} ends while it is paused", named(ended)));
            }
            let flags = self.flags(editor, ended);
            *flags = *flags & !IS_BEGUN | HAS_ENDED;
            put_body(editor, Put::Pop, ended);
        }
    }

    /// Whatever a thread has begun is over, though its end is missing.
    pub fn forget(&mut self, editor: &mut Editor<'_>) {
        for body in std::mem::take(&mut editor.thread.bodies) {
            *self.flags(editor, body) &= !IS_BEGUN;
        }
    }

    fn flags(&mut self, editor: &Editor<'_>, body: Body) -> &mut u32 {
        let space = space(editor, body.model);
        if body.id == 0 {
            return self.register.entry(space, body.task.into());
        }
        // A page has 32 bodies each of 32 tasks.
        let [task, id] = [body.task, body.id].map(u64::from);
        self.register.entry(space + 1, (id / 32) << 37 | task << 5 | (id % 32))
    }

    /// One that is not declared gets a label of its id.
    fn place_of_type(&mut self, editor: &mut Editor<'_>, model: usize, id: u32) -> u32 {
        if let Some(&place) = self.types.get(&(space(editor, model), id)) {
            return place;
        }
        editor.breach(format_args!("the task type {id} is not declared"));
        self.define_type(editor, model, id, format!("{} type {id}", MODELS[model].title).as_bytes());
        self.values.len() as u32 - 1
    }
}

/// Pauses a body, or has it go on.
fn turn(editor: &mut Editor<'_>, body: Body, pauses: bool) {
    if pauses && body.id != 0 {
        editor.breach(format_args!("{} is parallel, and cannot pause", named(body)));
    }
    let Some(depth) = find(editor, body) else { return };
    if std::mem::replace(&mut editor.thread.bodies[depth].is_paused, pauses) == pauses {
        editor.breach(format_args!("{} is {} already", named(body), if pauses { "paused" } else { "running" }));
    }
}

/// Its place among the thread's bodies, where it should be its model's innermost.
fn find(editor: &mut Editor<'_>, body: Body) -> Option<usize> {
    let is_it = |own: &Body| (own.model, own.task, own.id) == (body.model, body.task, body.id);
    let depth = editor.thread.bodies.iter().rposition(is_it);
    match innermost(editor, body.model) {
        Some(innermost) if is_it(&innermost) => {}
        Some(innermost) if depth.is_some() => {
            editor.breach(format_args!("{} is not the innermost, which is {}", named(body), named(innermost)));
        }
        _ => editor.breach(format_args!("{} has not begun on this thread", named(body))),
    }
    depth
}

fn put_body(editor: &mut Editor<'_>, put: Put, body: Body) {
    let rules = rules(body.model);
    match MODELS[body.model].subsystem.zip(rules.in_body) {
        Some((subsystem, in_body)) => editor.put(put, subsystem, in_body),
        None => {
            editor.put(put, rules.label, body.label);
            editor.put(put, rules.id, body.task.into());
        }
    }
}

/// Sets the channels that tell of the task that runs, or empties them.
fn show_innermost(editor: &mut Editor<'_>, model: usize) {
    let rules = rules(model);
    let running = innermost(editor, model).filter(|body| !body.is_paused);
    let values = running.map_or([0; 5], |body| {
        let application = editor.thread.application.unwrap_or(0);
        let rank = editor.thread.rank.map_or(0, |rank| rank.saturating_add(1));
        [body.task.into(), body.label, application, rank, body.id.max(1).into()]
    });
    let channels = [Some(rules.id), Some(rules.label), rules.application, rules.rank, rules.body];
    for (channel, value) in channels.into_iter().zip(values) {
        if let Some(channel) = channel {
            editor.set(channel, value);
        }
    }
}

fn innermost(editor: &Editor<'_>, model: usize) -> Option<Body> {
    editor.thread.bodies.iter().rfind(|body| body.model == model).copied()
}

fn add_label(editor: &mut Editor<'_>, model: usize, label: &[u8]) -> i64 {
    let mut value = value_of_type(label);
    let text = String::from_utf8_lossy(label);
    while let Some(other) = editor.labels.get(rules(model).label, value).filter(|other| other.text != text) {
        let rule = format!("the task types `{text:.100}` and `{:.100}` have the same value in Paraver", other.text);
        editor.breach(rule);
        value += 1;
    }
    editor.labels.add(rules(model).label, value, &text, &text);
    value
}

/// That of the tasks. The next is that of the parallel ones' bodies.
fn space(editor: &Editor<'_>, model: usize) -> usize {
    2 * (editor.thread.process * MODELS.len() + model)
}

fn rules(model: usize) -> &'static TaskRules {
    let Model { tasks, .. } = &MODELS[model];
    tasks.as_ref().expect("only a model with tasks has their events")
}

fn named(body: Body) -> String {
    match body.id {
        0 => format!("the task {}", body.task),
        id => format!("the body {id} of the task {}", body.task),
    }
}
