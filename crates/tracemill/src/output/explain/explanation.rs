//! Why one span took as long as it did.

use serde_json::{Map, Value, json};
use tracemill_core::{Event, Nanos, OwnedEvent};

use crate::analysis::kind::SpanKind;
use crate::analysis::schedule::ThreadState;
use crate::analysis::system::ThreadId;
use crate::output::print::json::fields_text;
use crate::output::text_table::json_time;

/// Why a span took as long as it did, or what a thread did over a time range. Times are in nanoseconds.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Explanation {
    /// The span's name, or the thread's.
    pub name: String,
    /// Of a function, where it begins, as `FILE:LINE`.
    pub source: Option<String>,
    /// `None` for a thread.
    pub kind: Option<SpanKind>,
    /// When it begins.
    pub ts: Nanos,
    /// How long it lasts.
    pub dur: u64,
    /// The host's name.
    pub host: Option<String>,
    /// The process of its thread.
    pub pid: Option<u64>,
    /// Its thread; for a span across threads, the one that ends it, and for an async task the one that made it.
    pub tid: Option<u64>,
    /// That thread's last name.
    pub thread: Option<String>,
    /// Of a ROS 2 callback and what is within it, the node.
    pub node: Option<String>,
    /// And the topic.
    pub topic: Option<String>,
    /// Or the service.
    pub service: Option<String>,
    /// The names of the spans around it, outermost first, and last its own.
    pub stack: Vec<String>,
    /// How many spans of its name the whole trace has.
    pub count: u64,
    /// Their median duration.
    pub typical: Option<u64>,
    /// The time that no child covers.
    pub self_time: Option<u64>,
    /// The median of that.
    pub typical_self: Option<u64>,
    /// Of a span of the `tracing` crate, the time for which it was entered. For the rest it was idle.
    pub busy: Option<u64>,
    /// The spans directly within it, by name. Those that exceed the typical most come first.
    pub children: Vec<Child>,
    /// What its thread did, longest first. They add up to `dur`. It is empty if no kernel's trace tells.
    pub causes: Vec<Cause>,
    pub(super) begin: Option<OwnedEvent>,
    /// It has the fields that were recorded later.
    pub(super) closing: Option<OwnedEvent>,
    /// What people call its thread or track.
    pub(super) place: String,
}

/// The spans of one name directly within an explained one.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Child {
    /// Their name.
    pub name: String,
    /// How many there are.
    pub count: u64,
    /// Their durations together.
    pub sum: u64,
    /// The median of `sum` over all spans that have the explained one's name.
    pub typical: Option<u64>,
}

/// Time that a thread spent in one state for one reason.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Cause {
    /// The state.
    pub state: ThreadState,
    /// The time in all.
    pub dur: u64,
    /// In how many stretches.
    pub count: u64,
    /// The system call in which it was blocked.
    pub syscall: Option<String>,
    /// The file that the call worked on.
    pub file: Option<String>,
    /// Whether it was in Linux's state `D`, mostly for a disk.
    pub is_uninterruptible: bool,
    /// If an interrupt ended the wait: `timer`, or the name of the disk or the interrupt.
    pub interrupt: Option<String>,
    /// The thread that ended the wait, or that had the CPU.
    pub tid: Option<u64>,
    /// That thread's last name.
    pub thread: Option<String>,
    /// What the thread that ended the wait did meanwhile, longest first.
    pub causes: Vec<Cause>,
    pub(crate) blamed: Option<ThreadId>,
    pub(super) blamed_title: Option<String>,
    pub(crate) is_blamed_idle: bool,
}

impl Explanation {
    /// The event that begins the span.
    pub fn begin(&self) -> Option<Event<'_>> {
        self.begin.as_ref().map(OwnedEvent::get)
    }

    /// The time that its thread spent in a state, if a kernel's trace tells.
    pub fn time_in(&self, state: ThreadState) -> Option<u64> {
        let times = self.causes.iter().filter(|cause| cause.state == state).map(|cause| cause.dur);
        (!self.causes.is_empty()).then(|| times.fold(0, u64::saturating_add))
    }

    pub(super) fn is_async(&self) -> bool {
        self.kind == Some(SpanKind::Task) && self.busy.is_some()
    }

    pub(super) fn idle(&self) -> Option<u64> {
        self.busy.map(|busy| self.dur.saturating_sub(busy))
    }

    /// The events that have its fields. Of two values, the later holds.
    pub(super) fn events(&self) -> impl Iterator<Item = Event<'_>> {
        self.begin.iter().chain(&self.closing).map(OwnedEvent::get)
    }

    pub(super) fn json(&self) -> Value {
        let of_event = |event| serde_json::from_str::<Map<_, _>>(&fields_text(event)).unwrap_or_default();
        let fields: Map<_, _> = self.events().flat_map(of_event).collect();
        let child = |child: &Child| {
            without_nulls(json!({"name": child.name, "count": child.count, "sum": child.sum, "typical": child.typical}))
        };
        without_nulls(json!({
            "name": self.name,
            "kind": self.kind.map_or("thread", SpanKind::as_str),
            "source": self.source,
            "ts": json_time(self.ts),
            "dur": self.dur,
            "host": self.host,
            "pid": self.pid,
            "tid": self.tid,
            "thread": self.thread,
            "node": self.node,
            "topic": self.topic,
            "service": self.service,
            "fields": fields,
            "stack": self.stack,
            "count": self.kind.map(|_| self.count),
            "typical": self.typical,
            "self": self.self_time,
            "typical_self": self.typical_self,
            "busy": self.busy,
            "idle": self.idle(),
            "children": self.children.iter().map(child).collect::<Value>(),
            "running": self.time_in(ThreadState::Running),
            "runnable": self.time_in(ThreadState::Runnable),
            "blocked": self.time_in(ThreadState::Blocked),
            "unknown": self.time_in(ThreadState::Unknown),
            "causes": self.causes.iter().map(Cause::json).collect::<Value>(),
        }))
    }
}

impl Cause {
    pub(super) fn unknown(dur: u64) -> Self {
        Self { state: ThreadState::Unknown, dur, count: 1, ..Self::default() }
    }

    fn json(&self) -> Value {
        without_nulls(json!({
            "state": self.state.as_str(),
            "dur": self.dur,
            "count": self.count,
            "syscall": self.syscall,
            "file": self.file,
            "uninterruptible": self.is_uninterruptible.then_some(true),
            "interrupt": self.interrupt,
            "tid": self.tid,
            "thread": self.thread,
            "causes": self.causes.iter().map(Self::json).collect::<Value>(),
        }))
    }
}

fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(entries) = &mut object {
        entries.retain(|_, value| !value.is_null());
    }
    object
}
