//! Perfetto's protobuf format: track events on one packet sequence, with interned names.
//!
//! Threads are mostly named, and their processes told, after they start. So their tracks are described at the end.

mod fields;
mod scheduling;

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use prost::encoding::{double, fixed64};
use tracemill_core::text::text_in;
use tracemill_core::{Event, Nanos, Omissions, Scope, Shown, SourceId, Value};

use self::fields::{annotation, event, interned, packet, trace, track};
use self::scheduling::{Ftrace, Task};
use super::encoding::{Encoding, Numbers, Row, Slice};
use crate::analysis::names::NameId;
use crate::analysis::scene::Scene;
use crate::analysis::schedule::{Schedule, Stint};
use crate::analysis::system::{ProcessId, ThreadId};
use crate::analysis::tracks::Track;
use crate::output::print::out::Out;
use crate::output::protobuf::Message;

/// The sequence flags that say that interned names start here, and that a packet uses them.
const STATE_CLEARED: u64 = 1;
const NEEDS_STATE: u64 = 2;
/// The track of loss and damage. Processes' ids follow it, then threads', other rows' and counters'.
const GAPS: u64 = 1;
const FIRST_THREAD: u64 = 1 << 33;
const FIRST_ROW: u64 = 2 << 33;
const FIRST_COUNTER: u64 = 3 << 33;
/// Parsers refuse messages that nest much deeper.
const MAX_NESTING: usize = 32;

#[derive(Default)]
pub struct Perfetto {
    has_begun: bool,
    has_gaps: bool,
    numbers: Numbers,
    rows: HashMap<Row, u64>,
    /// The threads that have a track, with their ids if the scheduling has needed those.
    threads: HashMap<ThreadId, Option<u32>>,
    /// The processes that have a counter.
    counted_processes: HashSet<ProcessId>,
    /// The file has the CPUs of one kernel.
    ftrace: Option<Ftrace>,
    wakeups: u64,
    /// By the track of its row, and its name.
    counters: HashMap<(u64, NameId), u64>,
    names: Vec<bool>,
    /// The names whose sources are interned.
    sources: HashSet<NameId>,
    annotations: HashMap<String, u64>,
    /// The names that the packet at hand is the first to use.
    interned: Message,
    message: Message,
    out_of_range: u64,
}

impl Perfetto {
    /// With the scheduling of this source.
    pub fn scheduled_by(source: SourceId) -> Self {
        Self { ftrace: Some(Ftrace::new(source)), ..Self::default() }
    }

    fn packet(&mut self, out: &mut Out, field: u32, time: Option<Nanos>, fill: impl FnOnce(&mut Self)) {
        let flags =
            if std::mem::replace(&mut self.has_begun, true) { NEEDS_STATE } else { STATE_CLEARED | NEEDS_STATE };
        self.message.0.clear();
        let packet = self.message.open(trace::PACKET);
        if let Some(time) = time {
            self.out_of_range += u64::from(!(0..=i64::MAX.into()).contains(&time));
            self.message.number(packet::TIMESTAMP, time.clamp(0, i64::MAX.into()) as u64);
        }
        let body = self.message.number(packet::SEQUENCE, 1).number(packet::FLAGS, flags).open(field);
        fill(self);
        self.message.close(body);
        if !self.interned.0.is_empty() {
            self.message.bytes(packet::INTERNED, &std::mem::take(&mut self.interned.0));
        }
        self.message.close(packet);
        out.bytes(&self.message.0);
    }

    fn track(&mut self, out: &mut Out, uuid: u64, fill: impl FnOnce(&mut Message) -> &mut Message) {
        self.packet(out, packet::TRACK, None, |this| {
            fill(this.message.number(track::UUID, uuid));
        });
    }

    fn row(&mut self, scene: &Scene, row: Row) -> u64 {
        if let Some(&uuid) = self.rows.get(&row) {
            return uuid;
        }
        let uuid = row.thread(scene).map_or(FIRST_ROW + self.rows.len() as u64, |thread| self.thread_track(thread));
        self.rows.insert(row, uuid);
        uuid
    }

    fn thread_track(&mut self, thread: ThreadId) -> u64 {
        self.threads.entry(thread).or_default();
        FIRST_THREAD + thread.index() as u64
    }

    /// A thread as the scheduler's events know it.
    fn task<'a>(&mut self, scene: &'a Scene, id: ThreadId) -> Task<'a> {
        let thread = scene.threads().get(id);
        let name = thread.name.as_deref().unwrap_or_default();
        if thread.is_idle_task() {
            return Task { tid: 0, name };
        }
        let tid = self.threads.entry(id).or_default();
        Task { tid: *tid.get_or_insert_with(|| self.numbers.new_tid(scene, Numbers::ALL_THREADS, Some(id))), name }
    }

    fn describe_tracks(&mut self, out: &mut Out, scene: &Scene) {
        let mut threads: Vec<_> = self.threads.drain().collect();
        threads.sort_unstable_by_key(|(thread, _)| thread.index());
        let mut rows: Vec<_> = self.rows.drain().filter(|&(_, uuid)| uuid >= FIRST_ROW).collect();
        rows.sort_unstable_by_key(|&(_, uuid)| uuid);

        let of_threads = threads.iter().map(|&(thread, _)| scene.threads().get(thread).process);
        let of_rows = rows.iter().map(|(row, _)| scene.process_of(row.track));
        let processes: BTreeSet<_> = of_threads.chain(of_rows).chain(self.counted_processes.drain()).collect();
        for process in processes {
            let pid = self.numbers.pid(scene, process);
            let name = scene.threads().process_title(process).as_bytes();
            self.track(out, process_track(process), |track| {
                track.nested(track::PROCESS, |about| {
                    about.number(track::PID, pid.into()).bytes(track::PROCESS_NAME, name)
                })
            });
        }
        for (thread, tid) in threads {
            self.describe_thread(out, scene, thread, tid);
        }
        for (row, uuid) in rows {
            let parent = process_track(scene.process_of(row.track));
            let name = scene.track_name(row.track);
            self.track(out, uuid, |track| track.number(track::PARENT, parent).bytes(track::NAME, name.as_bytes()));
        }
    }

    fn describe_thread(&mut self, out: &mut Out, scene: &Scene, id: ThreadId, tid: Option<u32>) {
        let thread = scene.threads().get(id);
        let pid = self.numbers.pid(scene, thread.process);
        let scope = if self.ftrace.is_some() { Numbers::ALL_THREADS } else { pid };
        let tid = tid.unwrap_or_else(|| self.numbers.new_tid(scene, scope, Some(id)));
        // Viewers show the id beside the name, so only one that is made up needs the true one in it.
        let own_name = thread.name.as_deref().filter(|_| thread.tid == Some(tid.into()));
        let name = own_name.map_or_else(|| scene.thread_name(id), String::from);
        self.track(out, FIRST_THREAD + id.index() as u64, |track| {
            track.nested(track::THREAD, |about| {
                about
                    .number(track::PID, pid.into())
                    .number(track::TID, tid.into())
                    .bytes(track::THREAD_NAME, name.as_bytes())
            })
        });
    }

    /// An arrow from the thread that woke another to where that one gets a CPU.
    fn draw_wakeup(&mut self, out: &mut Out, stint: &Stint) {
        let Some((wakeup, waker)) =
            stint.latency().and(stint.wakeup).and_then(|wakeup| Some((wakeup, wakeup.waker.thread()?)))
        else {
            return;
        };
        // Other flows count up from 1.
        let id = u64::MAX - self.wakeups;
        self.wakeups += 1;
        for (thread, time, field, name) in
            [(waker, wakeup.time, event::FLOW, "wakes"), (stint.thread, stint.end, event::ENDING_FLOW, "woken")]
        {
            let at = (self.thread_track(thread), time);
            self.event(out, at, event::INSTANT, None, |this| {
                fixed64::encode(field, &id, &mut this.message.bytes(event::NAME, name.as_bytes()).0);
            });
        }
    }

    /// The track of a counter, below that of its row or its process.
    fn counter(&mut self, out: &mut Out, scene: &Scene, parent: u64, name: NameId) -> u64 {
        if let Some(&uuid) = self.counters.get(&(parent, name)) {
            return uuid;
        }
        let uuid = FIRST_COUNTER + self.counters.len() as u64;
        let text = scene.names().text(name).as_bytes();
        self.track(out, uuid, |track| {
            track.number(track::PARENT, parent).bytes(track::NAME, text).bytes(track::COUNTER, &[])
        });
        self.counters.insert((parent, name), uuid);
        uuid
    }

    fn event(
        &mut self,
        out: &mut Out,
        (uuid, time): (u64, Nanos),
        kind: u64,
        name: Option<(NameId, &Scene)>,
        fill: impl FnOnce(&mut Self),
    ) {
        self.packet(out, packet::TRACK_EVENT, Some(time), |this| {
            this.message.number(event::TYPE, kind).number(event::TRACK, uuid);
            if let Some((name, scene)) = name {
                let id = u64::from(name.0) + 1;
                this.names.resize(this.names.len().max(name.index() + 1), false);
                if !std::mem::replace(&mut this.names[name.index()], true) {
                    this.intern(interned::EVENT_NAME, id, scene.names().text(name));
                }
                this.message.number(event::NAME_ID, id);
            }
            fill(this);
        });
    }

    fn intern(&mut self, table: u32, id: u64, name: &str) {
        self.interned.nested(table, |entry| entry.number(1, id).bytes(2, name.as_bytes()));
    }

    fn fields(&mut self, event: Option<Event<'_>>) {
        let Some(event) = event else { return };
        for ((name, value), member) in event.fields().zip(event.class().layout.members(Scope::Payload)) {
            let text = match value {
                Value::Blob(blob) if member.shown == Shown::AsTextIfAny => text_in(blob),
                _ => None,
            };
            self.annotate(event::ANNOTATION, Some(name), text.map_or(value, |text| Value::Text(text.as_bytes())), 0);
        }
    }

    /// The text has the id of the function's name.
    fn source(&mut self, name: NameId, source: &str) {
        let id = u64::from(name.0) + 1;
        if self.sources.insert(name) {
            self.intern(interned::ANNOTATION_STRING, id, source);
        }
        let key = self.annotation_id("source");
        self.message
            .nested(event::ANNOTATION, |it| it.number(annotation::NAME_ID, key).number(annotation::STRING_ID, id));
    }

    fn annotation_id(&mut self, name: &str) -> u64 {
        self.annotations.get(name).copied().unwrap_or_else(|| {
            let id = self.annotations.len() as u64 + 1;
            self.intern(interned::ANNOTATION_NAME, id, name);
            *self.annotations.entry(name.into()).or_insert(id)
        })
    }

    fn annotate(&mut self, field: u32, name: Option<&str>, value: Value<'_>, depth: usize) {
        let start = self.message.open(field);
        if let Some(name) = name {
            let id = self.annotation_id(name);
            self.message.number(annotation::NAME_ID, id);
        }
        match value {
            Value::Bool(flag) => _ = self.message.number(annotation::BOOL, flag.into()),
            Value::Unsigned(number) => _ = self.message.number(annotation::UNSIGNED, number),
            Value::Signed(number) => _ = self.message.number(annotation::SIGNED, number as u64),
            Value::Float(number) => double::encode(annotation::DOUBLE, &number, &mut self.message.0),
            Value::Array(items) if depth < MAX_NESTING => {
                items.for_each(|item| self.annotate(annotation::ELEMENT, None, item, depth + 1))
            }
            Value::Struct(fields) if depth < MAX_NESTING => {
                fields.for_each(|(name, value)| self.annotate(annotation::MEMBER, Some(name), value, depth + 1))
            }
            other => _ = self.message.bytes(annotation::STRING, other.to_string().as_bytes()),
        }
        self.message.close(start);
    }
}

impl Encoding for Perfetto {
    fn slice(&mut self, out: &mut Out, scene: &Scene, row: Row, time: Nanos, slice: Slice<'_>) {
        let uuid = match (slice, scene.track(row.track)) {
            (Slice::Counter(..), Track::Across { host, .. }) => {
                self.counted_processes.insert(host);
                process_track(host)
            }
            _ => self.row(scene, row),
        };
        let at = (uuid, time);
        match slice {
            Slice::Begin(name, event) => self.event(out, at, event::BEGIN, Some((name, scene)), |this| {
                this.fields(event);
                if let Some(source) = scene.names().source(name) {
                    this.source(name, source);
                }
            }),
            Slice::End(event) => self.event(out, at, event::END, None, |this| this.fields(event)),
            Slice::Marked(mark) => self.event(out, at, event::END, None, |this| {
                this.annotate(event::ANNOTATION, Some(mark), Value::Bool(true), 0)
            }),
            Slice::Counter(name, value) => {
                let at = (self.counter(out, scene, at.0, name), time);
                self.event(out, at, event::COUNTER, None, |this| {
                    double::encode(event::VALUE, &value, &mut this.message.0)
                });
            }
            Slice::Flow { name, id, is_start } => {
                let field = if is_start { event::FLOW } else { event::ENDING_FLOW };
                self.event(out, at, event::INSTANT, Some((name, scene)), |this| {
                    fixed64::encode(field, &id, &mut this.message.0)
                });
            }
            Slice::Moment(name, event) => {
                self.event(out, at, event::INSTANT, Some((name, scene)), |this| this.fields(Some(event)))
            }
            Slice::Whole { name, duration, event } => {
                self.slice(out, scene, row, time, Slice::Begin(name, event));
                self.slice(out, scene, row, time + Nanos::from(duration), Slice::End(None));
            }
        }
    }

    fn schedule(&mut self, out: &mut Out, scene: &Scene, what: Schedule<'_>) {
        let Some(mut ftrace) = self.ftrace.take() else { return };
        ftrace.record(out, scene, what, |thread| self.task(scene, thread));
        self.ftrace = Some(ftrace);
        if let Schedule::Ended(stint) = what
            && stint.wakeup.is_some_and(|wakeup| scene.window(stint.source).contains(wakeup.time))
        {
            self.draw_wakeup(out, stint);
        }
    }

    fn gap(&mut self, out: &mut Out, time: Nanos, text: &str) {
        if !std::mem::replace(&mut self.has_gaps, true) {
            self.track(out, GAPS, |t| t.bytes(track::NAME, b"Loss and damage"));
        }
        self.event(out, (GAPS, time), event::INSTANT, None, |this| {
            _ = this.message.bytes(event::NAME, text.as_bytes())
        });
    }

    fn finish(&mut self, out: &mut Out, scene: &Scene, omissions: &mut Omissions) {
        if let Some(ftrace) = &mut self.ftrace {
            ftrace.finish(out);
            omissions.add(
                "the thread states of all kernels but the first, whose CPU slices are tracks",
                ftrace.foreign_switches,
            );
            omissions.add(
                "stretches in which a thread's state is unknown, where Perfetto goes on showing the state before",
                ftrace.unknown_stints,
            );
        }
        self.describe_tracks(out, scene);
        omissions.add("times before the origin or after the year 2262, drawn at the edge", self.out_of_range);
    }
}

fn process_track(process: ProcessId) -> u64 {
    GAPS + 1 + process.index() as u64
}
