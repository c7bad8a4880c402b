//! The threads and CPUs, and what each event does to them.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracemill_core::text::seconds;
use tracemill_core::{Event, EventClass, Locator, Nanos, SourceId, Value};

use super::breach::Breach;
use super::channels::{
    AFFINITY, Channel, FIRST_COUNTER, FIRST_MARK, KERNEL, PROCESS_ID, PROGRESSING, STATE, Shown, THREAD_ID,
};
use super::editor::{Change, Editor};
use super::labels::Labels;
use super::models::MODELS;
use super::operation::{Effect, Operation, Put};
use super::tasks::Tasks;
use super::thread::{State, Thread};
use super::topology::Topology;
use crate::analysis::dense::grown;

/// Threads that start further apart than this have clocks that cannot be compared.
const MOST_START_DELAY: Nanos = 3600 * 1_000_000_000;

/// Every call takes the same [`Topology`].
#[derive(Default, Serialize, Deserialize)]
pub struct Machine {
    pub threads: Vec<Thread>,
    pub labels: Labels,
    /// What the last call has changed, and the rules that it has found broken.
    pub changes: Vec<Change>,
    pub breaches: Vec<Breach>,
    /// By source, loom and id. Several processes may have had one.
    thread_ids: HashMap<(SourceId, String, u64), Vec<usize>>,
    processes: HashMap<(SourceId, String, u64), usize>,
    /// By CPU, the threads that run on it.
    runners: Vec<Vec<usize>>,
    tasks: Tasks,
    first_time: Option<Nanos>,
    /// The first rule that the event at hand breaks.
    broken: Option<String>,
}

impl Machine {
    pub fn plan(&mut self, class: &EventClass) -> Operation {
        Operation::of(class, &mut self.labels)
    }

    /// The place of an event's thread. It is worth remembering, and this must come before the thread's first event.
    pub fn thread_of(&mut self, topology: &Topology, event: Event<'_>) -> usize {
        let source = event.batch().source_id;
        let host = event.host().unwrap_or_default().to_owned();
        let [pid, tid] = [event.pid(), event.tid()].map(Option::unwrap_or_default);
        let namesakes = self.thread_ids.entry((source, host.clone(), tid)).or_default();
        if let Some(&known) = namesakes.iter().find(|&&known| self.threads[known].pid == pid) {
            return known;
        }
        let place = self.threads.len();
        namesakes.push(place);
        let next_process = self.processes.len();
        let loom = topology.loom_of(source, &host);
        let about = topology.looms[loom].processes.iter().find(|process| process.pid == pid);
        let mut stacks = Vec::new();
        let progress =
            MODELS.iter().zip(topology.required).filter_map(|(model, is_on)| model.progress.filter(|_| is_on));
        let first_values = progress.map(|channel| (channel, PROGRESSING));
        for (channel, value) in first_values.chain([(THREAD_ID, tid as i64)]) {
            *grown(&mut stacks, channel.into()) = vec![value];
        }
        self.threads.push(Thread {
            source,
            stream: event.batch().stream_id,
            process: *self.processes.entry((source, host.clone(), pid)).or_insert(next_process),
            host,
            pid,
            tid,
            loom,
            application: about.and_then(|process| process.application),
            rank: about.and_then(|process| process.rank),
            state: State::Unknown,
            cpu: None,
            stacks,
            bodies: Vec::new(),
            is_silent: false,
            is_incomplete: loom + 1 == topology.looms.len(),
        });
        if event.time() - *self.first_time.get_or_insert(event.time()) > MOST_START_DELAY {
            self.editor(place)
                .breach("a thread must start within an hour of the first; is `clock-offsets.txt` missing?");
        }
        place
    }

    /// The thread that a CPU shows: the one that runs on it, unless several do.
    #[inline]
    pub fn sole_runner(&self, cpu: usize) -> Option<&Thread> {
        match self.runners(cpu) {
            &[only] => Some(&self.threads[only]),
            _ => None,
        }
    }

    #[inline]
    pub fn runners(&self, cpu: usize) -> &[usize] {
        self.runners.get(cpu).map_or(&[], Vec::as_slice)
    }

    #[inline]
    pub fn apply(&mut self, topology: &Topology, thread: usize, operation: &Operation, event: Event<'_>) {
        self.changes.clear();
        self.breaches.clear();
        let model = operation.model;
        let own = &self.threads[thread];
        let is_allowed = own.state.shows(MODELS[model].needs) && topology.allows(model) && own.value(KERNEL) == 0;
        if !is_allowed {
            self.admit(topology, thread, model);
        }
        match operation.effect {
            Effect::Put(put, channel, value) => self.editor(thread).put(put, channel, value),
            _ => self.apply_other(topology, thread, operation, event),
        }
        if self.broken.is_some() {
            self.report(thread, event.time(), &format!("`{}`", event.name()));
        }
    }

    /// Events of a thread are missing from here on.
    pub fn doubt(&mut self, thread: usize) {
        self.threads[thread].is_incomplete = true;
    }

    /// A thread's events go on after a gap, in which it may have left all that it was in.
    pub fn forget(&mut self, thread: usize) {
        self.changes.clear();
        self.breaches.clear();
        let (mut editor, tasks) = self.editor_and_tasks(thread);
        tasks.forget(&mut editor);
        let is_kept = |channel: Channel| matches!(channel, PROCESS_ID..=AFFINITY | FIRST_COUNTER..);
        for channel in editor.thread.channels().filter(|&channel| !is_kept(channel)).collect::<Vec<_>>() {
            let is_progress = MODELS.iter().any(|model| model.progress == Some(channel));
            editor.set(channel, if is_progress { PROGRESSING } else { 0 });
        }
    }

    /// A thread has no further event. If it is not done, as after a crash, it gives way to the next on its CPU.
    pub fn silence(&mut self, thread: usize) {
        self.threads[thread].is_silent = true;
    }

    /// A source has no further event.
    pub fn finish(&mut self, source: SourceId, time: Nanos) {
        self.changes.clear();
        self.breaches.clear();
        for thread in 0..self.threads.len() {
            let mut editor = self.editor(thread);
            if editor.thread.source != source {
                continue;
            }
            if editor.thread.state != State::Dead {
                editor
                    .breach(format_args!("a thread must be done by then, and it is {}", editor.thread.state.as_str()));
            }
            for channel in MODELS.iter().filter_map(|model| model.subsystem) {
                if let Some(&value) = editor.thread.stack(channel).last() {
                    editor.breach(format_args!("{} has not ended", editor.describe(channel, value)));
                }
            }
            self.report(thread, time, "the end of the trace");
        }
    }

    #[inline]
    fn editor(&mut self, place: usize) -> Editor<'_> {
        self.editor_and_tasks(place).0
    }

    #[inline]
    fn editor_and_tasks(&mut self, place: usize) -> (Editor<'_>, &mut Tasks) {
        let Self { threads, labels, changes, broken, tasks, .. } = self;
        (Editor { thread: &mut threads[place], place, labels, changes, broken }, tasks)
    }

    #[cold]
    fn report(&mut self, thread: usize, time: Nanos, occasion: &str) {
        let thread = &self.threads[thread];
        if let Some(rule) = self.broken.take().filter(|_| !thread.is_incomplete) {
            let text = format!("{thread}, at {}, {occasion}: {rule}", seconds(time));
            self.breaches.push(Breach { stream: thread.stream, time, text });
        }
    }

    /// For an event that a thread may not be able to have. One whose start is missing runs, and shows no state.
    #[inline(never)]
    fn admit(&mut self, topology: &Topology, thread: usize, place: usize) {
        let model = &MODELS[place];
        let mut editor = self.editor(thread);
        if !topology.allows(place) {
            editor.breach(format_args!("no thread's metadata requires the model `{}`", model.name));
        }
        if model.needs_cpu && editor.thread.value(KERNEL) != 0 {
            editor.breach(format_args!("a thread has no events of {} while the kernel has taken its CPU", model.title));
        }
        let state = editor.thread.state;
        if !state.shows(model.needs) {
            let needed = if model.needs == Shown::WhileRunning { "running" } else { "running, cooling or warming" };
            editor.breach(format_args!(
                "events of {} need a {needed} thread, and it is {}",
                model.title,
                state.as_str()
            ));
            if state == State::Unknown {
                self.move_thread(topology, thread, State::Running, None);
            }
        }
    }

    #[inline(never)]
    fn apply_other(&mut self, topology: &Topology, thread: usize, operation: &Operation, event: Event<'_>) {
        let id = |field: &Locator| field.slot(event) as u32;
        let signed = |field: &Locator| field.slot(event) as i64;
        let model = operation.model;
        let (mut editor, tasks) = self.editor_and_tasks(thread);
        match &operation.effect {
            Effect::Nothing => {}
            Effect::Unknown => editor.breach("no model has such an event"),
            Effect::Short => editor.breach("its payload is too short"),
            &Effect::Put(put, channel, value) => editor.put(put, channel, value),
            Effect::Start { cpu } => self.start(topology, thread, signed(cpu)),
            &Effect::Enter(state) => self.enter(topology, thread, state),
            Effect::Pin { cpu } => {
                if !editor.thread.state.shows(Shown::WhileActive) {
                    editor.breach(format_args!("a thread that is {} cannot pin itself", editor.thread.state.as_str()));
                }
                self.pin(topology, thread, signed(cpu));
            }
            Effect::PinOther { cpu, tid } => self.pin_other(topology, thread, tid.slot(event), signed(cpu)),
            Effect::Mark { put, mark, value } => put_mark(&mut editor, topology, *put, signed(mark), signed(value)),
            Effect::Count { values, first } => {
                let bytes = if let Value::Blob(bytes) = values.value(event) { bytes } else { &[] };
                count(&mut editor, topology, bytes, signed(first));
            }
            Effect::DefineType { id: type_id, label } => {
                let label = if let Value::Text(text) = label.value(event) { text } else { &[] };
                tasks.define_type(&mut editor, model, id(type_id), label);
            }
            Effect::Create { task, of_type, is_parallel } => {
                tasks.create(&mut editor, model, id(task), id(of_type), *is_parallel);
            }
            Effect::Task { verb, task, body } => {
                let has_bodies = MODELS[model].tasks.as_ref().is_some_and(|rules| rules.body.is_some());
                if has_bodies && body.is_none() && topology.required[model] {
                    editor.breach("its payload has no body id");
                }
                tasks.act(&mut editor, model, *verb, id(task), body.as_ref().map(id));
            }
            Effect::Share { put, of_type } => tasks.share(&mut editor, model, *put, id(of_type)),
        }
    }

    fn start(&mut self, topology: &Topology, thread: usize, index: i64) {
        let state = self.threads[thread].state;
        if !matches!(state, State::Unknown | State::Dead) {
            self.editor(thread).breach(format_args!("a thread that is {} cannot start", state.as_str()));
        }
        let cpu = self.cpu_at(topology, thread, index);
        self.move_thread(topology, thread, State::Running, Some(cpu));
        self.editor(thread).set(STATE, State::Running as i64);
    }

    fn enter(&mut self, topology: &Topology, thread: usize, next: State) {
        let Thread { state, cpu, .. } = self.threads[thread];
        let is_allowed = match next {
            State::Running => matches!(state, State::Paused | State::Warming),
            State::Warming => state == State::Paused,
            State::Cooling => state == State::Running,
            _ => matches!(state, State::Running | State::Cooling),
        };
        if !is_allowed {
            self.editor(thread).breach(format_args!(
                "a thread that is {} cannot become {}",
                state.as_str(),
                next.as_str()
            ));
        }
        self.move_thread(topology, thread, next, cpu.filter(|_| next != State::Dead));
        self.editor(thread).set(STATE, next as i64);
    }

    fn pin(&mut self, topology: &Topology, thread: usize, index: i64) {
        let cpu = Some(self.cpu_at(topology, thread, index));
        let own = &self.threads[thread];
        if own.cpu != cpu && !matches!(own.state, State::Unknown | State::Dead) {
            self.move_thread(topology, thread, own.state, cpu);
        }
    }

    /// It is of the same process, or else of the same loom.
    fn pin_other(&mut self, topology: &Topology, thread: usize, tid: u64, index: i64) {
        let own = &self.threads[thread];
        let namesakes = self.thread_ids.get(&(own.source, own.host.clone(), tid)).into_iter().flatten();
        let other = namesakes.copied().min_by_key(|&other| self.threads[other].pid != own.pid);
        match other.filter(|&other| !matches!(self.threads[other].state, State::Unknown | State::Dead)) {
            Some(other) if self.threads[other].cpu == topology.looms[own.loom].cpu(index) => {
                self.editor(thread).breach(format_args!("the thread {tid} is pinned to that CPU already"));
            }
            Some(other) => self.pin(topology, other, index),
            None => self.editor(thread).breach(format_args!("the loom has no living thread {tid} to pin")),
        }
    }

    /// The virtual one, if the loom has none with this index.
    fn cpu_at(&mut self, topology: &Topology, thread: usize, index: i64) -> usize {
        let loom = &topology.looms[self.threads[thread].loom];
        loom.cpu(index).unwrap_or_else(|| {
            self.editor(thread).breach(format_args!("the loom has no CPU with the index {index}"));
            loom.virtual_cpu()
        })
    }

    /// A thread comes to the physical CPU on which another runs.
    #[cold]
    fn displace(&mut self, topology: &Topology, other: usize, thread: usize, number: i64) {
        let Thread { tid, state, is_silent, is_incomplete, .. } = self.threads[other];
        if is_silent {
            self.move_thread(topology, other, state, None);
        } else if !is_incomplete {
            self.editor(thread).breach(format_args!("a CPU runs one thread at a time, and CPU {number} has {tid}"));
        }
    }

    fn move_thread(&mut self, topology: &Topology, thread: usize, state: State, cpu: Option<usize>) {
        let own = &mut self.threads[thread];
        let from = std::mem::replace(&mut own.cpu, cpu);
        own.state = state;
        if let Some(from) = from {
            grown(&mut self.runners, from).retain(|&runner| runner != thread);
        }
        if let Some(cpu) = cpu.filter(|_| state == State::Running) {
            if let (Some(number), Some(&other)) = (topology.cpus[cpu].number, self.runners(cpu).first()) {
                self.displace(topology, other, thread, number);
            }
            grown(&mut self.runners, cpu).push(thread);
        }
        self.changes.push(Change::Moved { thread, from });
        self.editor(thread).set(AFFINITY, cpu.map_or(0, |cpu| cpu as i64 + 1));
    }
}

fn put_mark(editor: &mut Editor<'_>, topology: &Topology, put: Put, mark: i64, value: i64) {
    match topology.marks.types.get(&mark) {
        None => editor.breach(format_args!("no thread's metadata declares marks of type {mark}")),
        Some(own) if own.is_stack == (put == Put::Set) => {
            let how = if own.is_stack { "pushed and popped" } else { "set" };
            editor.breach(format_args!("marks of type {mark} are {how}"));
        }
        Some(_) => {}
    }
    if value == 0 {
        editor.breach("no mark has the value 0");
    }
    match Channel::try_from(mark).ok().filter(|&mark| mark < FIRST_COUNTER - FIRST_MARK) {
        Some(mark) => editor.put(put, FIRST_MARK + mark, value),
        None => editor.breach("the types of marks are from 0 to 99"),
    }
}

/// The reader has given the first of the values, which tells their byte order.
fn count(editor: &mut Editor<'_>, topology: &Topology, bytes: &[u8], first: i64) {
    let (values, rest) = bytes.as_chunks();
    if values.len() != topology.counters.len() || !rest.is_empty() {
        editor.breach(format_args!("the metadata names {} hardware counters", topology.counters.len()));
    }
    let is_little = values.first().is_some_and(|&value| i64::from_le_bytes(value) == first);
    for (channel, &value) in (FIRST_COUNTER..).zip(values).take(topology.counters.len()) {
        editor.set(channel, if is_little { i64::from_le_bytes(value) } else { i64::from_be_bytes(value) });
    }
}
