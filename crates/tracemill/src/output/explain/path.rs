//! The critical path of a thread over a stretch of time: what it waited for, and what that waited for in turn.

use std::ops::Range;

use foldhash::HashMap;
use tracemill_core::{Nanos, Result};

use super::explanation::Cause;
use super::history::{Entry, History, Link, Situation};
use crate::analysis::scene::Scene;
use crate::analysis::schedule::ThreadState;
use crate::analysis::system::ThreadId;

/// A chain of more wakers is cut.
const MAX_DEPTH: usize = 16;
/// Further causes of one explanation are told apart by their state alone.
const MAX_CAUSES: usize = 10_000;

/// Like causes are added up. The first node is the whole.
pub struct Path<'a> {
    history: &'a mut History,
    nodes: Vec<Node>,
    /// By the node that it is a cause of.
    places: HashMap<(usize, Key), usize>,
    steps: &'a mut Steps,
}

/// The longest stretches of a path. The default keeps none.
#[derive(Default)]
pub struct Steps {
    room: usize,
    all: Vec<Step>,
}

pub struct Step {
    pub thread: ThreadId,
    pub times: Range<Nanos>,
    pub state: ThreadState,
    /// How many wakers lie between it and the thread that is explained.
    pub depth: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Key {
    situation: Situation,
    /// Who ended the wait, or had the CPU.
    blamed: Option<ThreadId>,
}

#[derive(Default)]
struct Node {
    key: Key,
    duration: u64,
    count: u64,
    causes: Vec<usize>,
}

impl<'a> Path<'a> {
    /// `last` is an entry of the thread that is not before the end of `times`, if it has one.
    pub fn causes(
        history: &'a mut History,
        last: Link,
        times: Range<Nanos>,
        scene: &Scene,
        steps: &'a mut Steps,
    ) -> Result<Vec<Cause>> {
        let mut path = Self { history, nodes: vec![Node::default()], places: HashMap::default(), steps };
        path.walk(0, last, times, 0)?;
        Ok(path.describe(0, scene))
    }

    /// Goes back through one thread's entries.
    fn walk(&mut self, parent: usize, mut link: Link, times: Range<Nanos>, depth: usize) -> Result<()> {
        let mut untold = length(&times);
        // A run may be in several entries.
        let mut later_state = None;
        while let Some(place) = link {
            let entry = self.history.entry(place)?;
            let part = overlap(&entry.times, &times);
            let state = entry.situation.state;
            if !part.is_empty() {
                untold = untold.saturating_sub(length(&part));
                self.steps.add(Step { thread: entry.thread, times: part.clone(), state, depth });
                match state {
                    ThreadState::Runnable => self.share_among_holders(parent, &entry, part, depth)?,
                    ThreadState::Running => {
                        let key = Key { situation: entry.situation, blamed: None };
                        self.add(parent, key, length(&part), later_state != Some(state));
                    }
                    _ => self.blame_waker(parent, &entry, part, depth)?,
                }
                later_state = Some(state);
            }
            link = entry.earlier.filter(|_| entry.times.start > times.start);
        }
        if untold > 0 {
            self.add(parent, Key::default(), untold, true);
        }
        Ok(())
    }

    fn blame_waker(&mut self, parent: usize, wait: &Entry, part: Range<Nanos>, depth: usize) -> Result<()> {
        // After a gap the waker is known, but not since when it was waited for.
        if wait.situation.state == ThreadState::Unknown {
            self.add(parent, Key::default(), length(&part), true);
            return Ok(());
        }
        let waker = wait.blamed.map(|place| self.history.entry(place)).transpose()?;
        let key = Key { situation: wait.situation, blamed: waker.as_ref().map(|waker| waker.thread) };
        let node = self.add(parent, key, length(&part), true);
        match waker.filter(|_| depth < MAX_DEPTH && self.nodes[node].key == key) {
            // What follows the waker's last entry is the wake-up itself.
            Some(waker) => self.walk(node, wait.blamed, part.start..part.end.min(waker.times.end), depth + 1),
            None => Ok(()),
        }
    }

    /// Goes back through the entries of the CPU that was waited for.
    fn share_among_holders(&mut self, parent: usize, wait: &Entry, part: Range<Nanos>, depth: usize) -> Result<()> {
        let mut untold = length(&part);
        let mut link = wait.blamed;
        let mut later_holder = None;
        while let Some(place) = link {
            let run = self.history.entry(place)?;
            let times = overlap(&run.times, &part);
            let held = length(&times);
            if held > 0 {
                self.steps.add(Step { thread: run.thread, times, state: ThreadState::Running, depth: depth + 1 });
                untold = untold.saturating_sub(held);
                let key = Key { situation: wait.situation, blamed: Some(run.thread) };
                self.add(parent, key, held, later_holder.replace(run.thread) != Some(run.thread));
            }
            link = run.blamed.filter(|_| run.times.start > part.start);
        }
        if untold > 0 {
            self.add(parent, Key { situation: wait.situation, blamed: None }, untold, true);
        }
        Ok(())
    }

    /// Gives the node that it is added to.
    fn add(&mut self, parent: usize, mut key: Key, duration: u64, is_another: bool) -> usize {
        if self.nodes.len() >= MAX_CAUSES && !self.places.contains_key(&(parent, key)) {
            key = Key { situation: Situation { state: key.situation.state, ..Situation::default() }, blamed: None };
        }
        let place = *self.places.entry((parent, key)).or_insert_with(|| {
            let place = self.nodes.len();
            self.nodes.push(Node { key, ..Node::default() });
            self.nodes[parent].causes.push(place);
            place
        });
        let node = &mut self.nodes[place];
        node.duration = node.duration.saturating_add(duration);
        node.count += u64::from(is_another);
        place
    }

    fn describe(&self, parent: usize, scene: &Scene) -> Vec<Cause> {
        let name = |id| scene.names().text(id).to_owned();
        let cause = |&place: &usize| {
            let Node { key: Key { situation, blamed }, duration, count, .. } = self.nodes[place];
            let thread = blamed.map(|thread| scene.threads().get(thread));
            Cause {
                state: situation.state,
                dur: duration,
                count,
                syscall: situation.wait.call.syscall.map(name),
                file: situation.wait.call.file.map(name),
                is_uninterruptible: situation.wait.is_uninterruptible,
                interrupt: situation.interrupt.interrupt(scene.names()).map(String::from),
                tid: thread.and_then(|thread| thread.tid),
                thread: thread.and_then(|thread| thread.name.as_deref()).map(String::from),
                causes: self.describe(place, scene),
                blamed,
                blamed_title: blamed.map(|thread| scene.thread_name(thread)),
                is_blamed_idle: thread.is_some_and(|thread| thread.is_idle()),
            }
        };
        let mut causes: Vec<_> = self.nodes[parent].causes.iter().map(cause).collect();
        causes.sort_by_key(|cause| std::cmp::Reverse(cause.dur));
        causes
    }
}

impl Steps {
    pub fn new(room: usize) -> Self {
        Self { room, all: Vec::new() }
    }

    pub fn into_longest(mut self) -> Vec<Step> {
        self.trim();
        self.all
    }

    fn add(&mut self, step: Step) {
        self.all.push(step);
        if self.all.len() > 2 * self.room {
            self.trim();
        }
    }

    fn trim(&mut self) {
        self.all.sort_by_key(|step| std::cmp::Reverse(length(&step.times)));
        self.all.truncate(self.room);
    }
}

fn overlap(a: &Range<Nanos>, b: &Range<Nanos>) -> Range<Nanos> {
    a.start.max(b.start)..a.end.min(b.end)
}

fn length(times: &Range<Nanos>) -> u64 {
    (times.end - times.start).max(0) as u64
}
