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

use self::descriptors::{Descriptors, Open};
use super::activity::{Call, Calling, DumpedOwner, Effect, Entry};
use super::checkpoint::{decode, encode};
use super::dense::grown;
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
const DUPLICATING_COMMANDS: [u64; 2] = [0, DUPLICATE_UNTIL_EXEC];
const DUPLICATE_UNTIL_EXEC: u64 = 1030;
/// `O_CLOEXEC`, and the flags of the same meaning for sockets and the rest.
const UNTIL_EXEC: u64 = 0o2_000_000;
/// Linux's limit. Only a walk from folder to folder makes a longer path.
const MAX_PATH: usize = 4096;
/// Past this many, numbered calls are described anew.
const MAX_NUMBERS: usize = 1 << 16;

#[derive(Default, Serialize, Deserialize)]
pub struct Calls {
    descriptors: Descriptors,
    /// By [`ThreadId`].
    pending: Vec<Pending>,
    /// Whether every call gets its file, and not only one in which a thread leaves its CPU.
    names_all_files: bool,
    /// By class and number.
    #[serde(skip)]
    numbered: HashMap<(u32, u64), Call>,
}

/// What is still to do about the call that a thread is in. It holds only while that is the thread's subject.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
enum Pending {
    #[default]
    Nothing,
    /// Its file is the one behind this descriptor.
    LookUp(u32),
    /// Its result is a descriptor, which will stand for this.
    Make(Option<Open>),
    /// The same for the two that it gives.
    MakePair(Open),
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

    #[inline(always)]
    fn event(&mut self, step: &mut Step<'_>, plan: &Calling, event: Event<'_>, _: &mut impl Results) -> bool {
        match plan {
            Calling::Entry(Entry::Named(call)) => self.enter(step.thread, call, event, step.scene),
            Calling::Exit { result, pair } => {
                if matches!(self.pending(step.thread), Pending::Make(_) | Pending::MakePair(_)) {
                    self.make(step.thread, [result, pair], event, step.scene);
                }
                step.scene.tables.subjects.set_call(step.thread, CallSubject::default());
            }
            _ => self.follow_other(&mut Step { scene: step.scene, ..*step }, plan, event),
        }
        false
    }

    fn change(&mut self, step: &mut Step<'_>, change: Change, _: Event<'_>, _: &mut dyn Results) -> bool {
        let subjects = &mut step.scene.tables.subjects;
        match change {
            Change::Identified { stand_in, thread, .. } => {
                subjects.set_call(thread, subjects.call(stand_in));
                subjects.set_call(stand_in, CallSubject::default());
                *self.pending(thread) = Pending::Nothing;
            }
            // One's entries and exits were taken for the other's.
            Change::Contradicted { thread, leaving, .. } => {
                for thread in [thread, leaving] {
                    subjects.set_call(thread, CallSubject::default());
                    self.descriptors.forget(thread, step.scene.system.threads());
                }
            }
            Change::Ended(thread) => self.descriptors.end(thread, step.scene.threads()),
            Change::Switched { from: Some(thread), .. } => self.look_up_file(thread, step.scene),
            Change::Executed(thread) => self.descriptors.execute(thread, step.scene.threads()),
            Change::Switched { .. } => {}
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
    pub fn naming_all_files() -> Self {
        Self { names_all_files: true, ..Self::default() }
    }

    #[inline(always)]
    fn enter(&mut self, thread: ThreadId, call: &Call, event: Event<'_>, scene: &mut Scene) {
        let descriptor = call.descriptor.as_ref().and_then(|field| argument(field, event)).map(|number| number as u32);
        if self.names_all_files || call.path.is_some() || !matches!(call.effect, Effect::None) {
            return self.enter_with_file(thread, call, descriptor, event, scene);
        }
        scene.tables.subjects.set_call(thread, CallSubject { syscall: Some(call.name), file: None });
        *self.pending(thread) = descriptor.map_or(Pending::Nothing, Pending::LookUp);
    }

    #[inline(never)]
    fn enter_with_file(
        &mut self,
        thread: ThreadId,
        call: &Call,
        descriptor: Option<u32>,
        event: Event<'_>,
        scene: &mut Scene,
    ) {
        let Scene { system, tables, .. } = scene;
        let behind = descriptor.and_then(|descriptor| self.descriptors.get(thread, descriptor, system.threads()));
        let file = match call.path.as_ref().map(|path| path.value(event)) {
            Some(Value::Text(path)) => Some(whole_path(behind, &String::from_utf8_lossy(path), &mut tables.names)),
            _ => behind,
        };
        tables.subjects.set_call(thread, CallSubject { syscall: Some(call.name), file });

        let command = match &call.effect {
            Effect::Duplicates { command: Some(command) } => argument(command, event),
            _ => None,
        };
        let ends_with_exec = asks_until_exec(&call.flags, event) || command == Some(DUPLICATE_UNTIL_EXEC);
        let open = |file| Open { file, ends_with_exec };
        let duplicates = command.is_some_and(|command| DUPLICATING_COMMANDS.contains(&command));
        *self.pending(thread) = match &call.effect {
            Effect::Duplicates { command: Some(_) } if !duplicates => Pending::Nothing,
            Effect::Opens => Pending::Make(file.filter(|_| call.path.is_some()).map(open)),
            Effect::Duplicates { .. } => Pending::Make(file.map(open)),
            Effect::Makes(name) => Pending::Make(Some(open(*name))),
            Effect::MakesPair(name) => Pending::MakePair(open(*name)),
            Effect::Closes { last } => {
                if let Some(first) = descriptor {
                    let last = last.as_ref().and_then(|last| argument(last, event)).map_or(first, |last| last as u32);
                    self.descriptors.close(thread, first..=last, system.threads());
                }
                Pending::Nothing
            }
            Effect::None => Pending::Nothing,
        };
    }

    fn look_up_file(&mut self, thread: ThreadId, scene: &mut Scene) {
        let call = scene.tables.subjects.call(thread);
        if let Pending::LookUp(descriptor) = *self.pending(thread)
            && call.syscall.is_some()
        {
            let file = self.descriptors.get(thread, descriptor, scene.threads());
            scene.tables.subjects.set_call(thread, CallSubject { file, ..call });
            *self.pending(thread) = Pending::Nothing;
        }
    }

    /// A call that makes descriptors returns. The fields are those of its result and its pair.
    #[inline(never)]
    fn make(&mut self, thread: ThreadId, fields: [&Option<Locator>; 2], event: Event<'_>, scene: &Scene) {
        let [result, pair] = fields;
        let result = result.as_ref().and_then(|result| u32::try_from(result.slot(event) as i64).ok());
        let Some(result) = result.filter(|_| scene.tables.subjects.call(thread).syscall.is_some()) else { return };
        match (*self.pending(thread), pair.as_ref().map(|pair| pair.value(event))) {
            (Pending::Make(open), _) => self.descriptors.set(thread, result, open, scene.threads()),
            (Pending::MakePair(open), Some(Value::Array(both))) => {
                for descriptor in both.filter_map(|descriptor| descriptor.as_u64()) {
                    self.descriptors.set(thread, descriptor as u32, Some(open), scene.threads());
                }
            }
            _ => {}
        }
    }

    #[inline(never)]
    fn follow_other(&mut self, step: &mut Step<'_>, plan: &Calling, event: Event<'_>) {
        match plan {
            Calling::Entry(Entry::Numbered { number, describe }) => {
                if self.numbered.len() >= MAX_NUMBERS {
                    self.numbered.clear();
                }
                let number = number.slot(event);
                let mut known = std::mem::take(&mut self.numbered);
                let key = (event.record().class.0, number);
                let call = known.entry(key).or_insert_with(|| describe(number, &mut step.scene.tables.names));
                self.enter(step.thread, call, event, step.scene);
                self.numbered = known;
            }
            Calling::Fork { child } => {
                let child = step.scene.system.kernel_thread(step.source, child.slot(event));
                self.descriptors.fork(step.thread, child, step.scene.threads());
            }
            Calling::HasTable { tid, table } => {
                let thread = step.scene.system.kernel_thread(step.source, tid.slot(event));
                self.descriptors.give_table(step.source, table.slot(event), thread);
            }
            Calling::IsOpen { owner, descriptor, path, flags } => {
                let thread = match owner {
                    DumpedOwner::Process(pid) => Some(step.scene.system.kernel_thread(step.source, pid.slot(event))),
                    DumpedOwner::Table(table) => self.descriptors.owner_of_table(step.source, table.slot(event)),
                };
                if let Some(thread) = thread {
                    let file = step.scene.tables.names.label(&path.value(event).to_string());
                    let open = Open { file, ends_with_exec: asks_until_exec(flags, event) };
                    self.descriptors.set(thread, descriptor.slot(event) as u32, Some(open), step.scene.threads());
                }
            }
            Calling::Entry(Entry::Named(_)) | Calling::Exit { .. } => {}
        }
    }

    #[inline(always)]
    fn pending(&mut self, thread: ThreadId) -> &mut Pending {
        grown(&mut self.pending, thread.index())
    }
}

#[inline]
fn argument(field: &Access, event: Event<'_>) -> Option<u64> {
    match field {
        Access::Field { locator, rest } if rest.is_empty() => Some(locator.slot(event)),
        _ => field.value(event, &ThreadFacts::UNKNOWN)?.as_i128().map(|number| number as u64),
    }
}

fn asks_until_exec(flags: &Option<Locator>, event: Event<'_>) -> bool {
    flags.as_ref().is_some_and(|flags| flags.slot(event) & UNTIL_EXEC != 0)
}

/// A path that starts from an open folder gets that folder's before it.
fn whole_path(folder: Option<NameId>, path: &str, names: &mut Names) -> NameId {
    match folder.filter(|&folder| !path.starts_with('/') && names.text(folder).len() + path.len() < MAX_PATH) {
        Some(folder) if path.is_empty() => folder,
        Some(folder) => names.label(&format!("{}/{path}", names.text(folder).trim_end_matches('/'))),
        None => names.label(path),
    }
}
