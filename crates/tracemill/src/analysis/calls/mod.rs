//! The analysis that tells which system call each thread is in, and on which file.
//!
//! A file is known by the path that opened it, or that a state dump gave. After a gap any descriptor may stand for
//! another file, so all are forgotten.

mod descriptors;
#[cfg(test)]
mod tests;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracemill_core::{Event, Locator, Nanos, Result, Value};

use self::descriptors::Descriptors;
use super::activity::{Call, Calling, DumpedOwner, Effect, Entry};
use super::checkpoint::{decode, encode};
use super::meaning::Class;
use super::names::{NameId, Names};
use super::producers::call_activity;
use super::results::Results;
use super::scene::Scene;
use super::step::{Analysis, Boundary, Step};
use super::subjects::CallSubject;
use super::system::{Change, ThreadId};
use crate::engine::field::{Access, ThreadFacts};

/// `F_DUPFD` and `F_DUPFD_CLOEXEC`.
const DUPLICATING_COMMANDS: [u64; 2] = [0, 1030];
/// Past this many, numbered calls are described anew.
const MAX_NUMBERS: usize = 1 << 16;

#[derive(Default, Serialize, Deserialize)]
pub struct Calls {
    descriptors: Descriptors,
    /// For the threads that are in a call whose result is a descriptor, what that will stand for.
    making: HashMap<ThreadId, Option<NameId>>,
    /// By class and number.
    #[serde(skip)]
    numbered: HashMap<(u32, u64), Call>,
}

impl Analysis for Calls {
    type Plan = Calling;

    fn plan(&mut self, scene: &mut Scene, event: Event<'_>) -> Option<Calling> {
        let source = event.batch().source_id;
        let setup = &scene.system.setup;
        let mut class =
            Class { class: event.class(), declared: setup.declared(source), names: &mut scene.tables.names };
        call_activity(&mut class).filter(|_| setup.is_kernel(source))
    }

    fn event(&mut self, step: &mut Step<'_>, plan: &Calling, event: Event<'_>, _: &mut impl Results) -> bool {
        match plan {
            Calling::Entry(Entry::Named(call)) => self.enter(step, call, event),
            Calling::Entry(Entry::Numbered { number, describe }) => {
                if self.numbered.len() >= MAX_NUMBERS {
                    self.numbered.clear();
                }
                let number = number.slot(event);
                let mut known = std::mem::take(&mut self.numbered);
                let key = (event.record().class.0, number);
                let call = known.entry(key).or_insert_with(|| describe(number, &mut step.scene.tables.names));
                self.enter(step, call, event);
                self.numbered = known;
            }
            Calling::Exit { result, pair } => self.exit(step, result.as_ref(), pair.as_ref(), event),
            Calling::Fork { child } => {
                let child = step.scene.system.kernel_thread(step.source, child.slot(event));
                self.descriptors.fork(step.thread, child, step.scene.threads());
            }
            Calling::HasTable { tid, table } => {
                let thread = step.scene.system.kernel_thread(step.source, tid.slot(event));
                self.descriptors.give_table(step.source, table.slot(event), thread);
            }
            Calling::IsOpen { owner, descriptor, path } => {
                let thread = match owner {
                    DumpedOwner::Process(pid) => Some(step.scene.system.kernel_thread(step.source, pid.slot(event))),
                    DumpedOwner::Table(table) => self.descriptors.owner_of_table(step.source, table.slot(event)),
                };
                if let Some(thread) = thread {
                    let file = step.scene.tables.names.label(&path.value(event).to_string());
                    self.descriptors.set(thread, descriptor.slot(event) as u32, Some(file), step.scene.threads());
                }
            }
        }
        false
    }

    fn change(&mut self, step: &mut Step<'_>, change: Change, _: Event<'_>, _: &mut dyn Results) -> bool {
        let subjects = &mut step.scene.tables.subjects;
        match change {
            Change::Identified { stand_in, thread, .. } => {
                subjects.set_call(thread, subjects.call(stand_in));
                subjects.set_call(stand_in, CallSubject::default());
                self.making.remove(&stand_in);
            }
            // One's entries and exits were taken for the other's.
            Change::Contradicted { thread, leaving, .. } => {
                for thread in [thread, leaving] {
                    subjects.set_call(thread, CallSubject::default());
                    self.making.remove(&thread);
                    self.descriptors.forget(thread, step.scene.system.threads());
                }
            }
            Change::Ended(thread) => {
                self.making.remove(&thread);
                self.descriptors.end(thread, step.scene.threads());
            }
            Change::Switched { .. } | Change::Executed(_) => {}
        }
        false
    }

    fn boundary(&mut self, scene: &mut Scene, boundary: Boundary, _: Nanos, _: &mut dyn Results) {
        let setup = &scene.system.setup;
        if let Boundary::GapBegins(stream) | Boundary::GapEnds(stream) = boundary
            && setup.is_kernel(setup.opened.stream(stream).source)
        {
            scene.tables.subjects.forget_calls();
            self.descriptors.forget_all();
            self.making = HashMap::default();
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

impl Calls {
    #[inline]
    fn enter(&mut self, step: &mut Step<'_>, call: &Call, event: Event<'_>) {
        let thread = step.thread;
        let Scene { system, tables, .. } = &mut *step.scene;
        let descriptor = call.descriptor.as_ref().and_then(|field| argument(field, event)).map(|number| number as u32);
        let behind = descriptor.and_then(|descriptor| self.descriptors.get(thread, descriptor, system.threads()));
        let file = match &call.path {
            Some(path) => Some(whole_path(behind, &path.value(event).to_string(), &mut tables.names)),
            None => behind,
        };
        tables.subjects.set_call(thread, CallSubject { syscall: Some(call.name), file });

        let duplicates =
            |command| argument(command, event).is_some_and(|number| DUPLICATING_COMMANDS.contains(&number));
        self.stop_making(thread);
        match &call.effect {
            Effect::Duplicates { command: Some(command) } if !duplicates(command) => {}
            Effect::Opens | Effect::Duplicates { .. } => {
                self.making.insert(thread, file);
            }
            Effect::Makes(name) => {
                self.making.insert(thread, Some(*name));
            }
            Effect::Closes { last } => {
                if let Some(first) = descriptor {
                    let last = last.as_ref().and_then(|last| argument(last, event)).map_or(first, |last| last as u32);
                    self.descriptors.close(thread, first..=last, system.threads());
                }
            }
            Effect::None => {}
        }
    }

    #[inline]
    fn exit(&mut self, step: &mut Step<'_>, result: Option<&Locator>, pair: Option<&Locator>, event: Event<'_>) {
        step.scene.tables.subjects.set_call(step.thread, CallSubject::default());
        let Some(file) = self.stop_making(step.thread) else { return };
        let Some(result) = result.and_then(|result| u32::try_from(result.slot(event) as i64).ok()) else { return };
        let threads = step.scene.threads();
        match pair.map(|pair| pair.value(event)) {
            Some(Value::Array(both)) => {
                for descriptor in both.filter_map(|descriptor| descriptor.as_u64()) {
                    self.descriptors.set(step.thread, descriptor as u32, file, threads);
                }
            }
            // Where a pair is not recorded, the result only says that it was made.
            _ if result == 0
                && file.is_some_and(|file| ["pipe", "socket"].contains(&step.scene.names().text(file))) => {}
            _ => self.descriptors.set(step.thread, result, file, threads),
        }
    }

    #[inline]
    fn stop_making(&mut self, thread: ThreadId) -> Option<Option<NameId>> {
        if self.making.is_empty() { None } else { self.making.remove(&thread) }
    }
}

#[inline]
fn argument(field: &Access, event: Event<'_>) -> Option<u64> {
    match field {
        Access::Field { locator, rest } if rest.is_empty() => Some(locator.slot(event)),
        _ => field.value(event, &ThreadFacts::UNKNOWN)?.as_i128().map(|number| number as u64),
    }
}

/// A path that starts from an open folder gets that folder's before it.
fn whole_path(folder: Option<NameId>, path: &str, names: &mut Names) -> NameId {
    match folder.filter(|_| !path.starts_with('/')) {
        Some(folder) if path.is_empty() => folder,
        Some(folder) => names.label(&format!("{}/{path}", names.text(folder).trim_end_matches('/'))),
        None => names.label(path),
    }
}
