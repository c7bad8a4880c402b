//! Records the events and spans of the `tracing` crate.
//!
//! A span lasts from its creation to its closing, and both events have its id. In between, each time that it is entered
//! and exited is an event too. Readers put a span on its thread's stack, unless one of its name has shown itself to be
//! a *task*: by anything other than being made, entered once, exited and closed, in a row on one thread.

mod fields;
mod living;

use std::cell::Cell;
use std::sync::Arc;

use tracing_core::{Event, Subscriber, span};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use self::fields::{Fields, resume_class};
use self::living::Living;
pub use self::living::{announcing_spans, hold};
use crate::field::{Field, FieldType, copy};
use crate::registry::{Entry, Role};
use crate::{clock, thread};

static ENTER: Entry = Entry::new("tracemill:enter", Role::Step, &[]);
static EXIT: Entry = Entry::new("tracemill:exit", Role::Step, &[]);
static FOLLOWS: Entry = Entry::new("tracemill:follows", Role::Step, &[("from", FieldType::U64)]);
const RECORD: &str = "tracemill:record";

thread_local! {
    /// The ids of the spans that the thread has last made and exited, and of the one that it is in.
    static LAST_MADE: Cell<u64> = const { Cell::new(0) };
    static LAST_EXITED: Cell<u64> = const { Cell::new(0) };
    static ENTERED: Cell<u64> = const { Cell::new(0) };
}

/// A layer that records to the current [`Session`](crate::Session).
///
/// An event is named after its target, and has its `level` as a field. A span is recorded once, from its creation to
/// its closing, with its parent, the spans that it follows from, and the time for which it was entered. Fields that are
/// recorded later are those of its end. A span that exists when a session starts has its true beginning there.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Layer;

/// What has become of a span since it was made.
struct Progress {
    span: Arc<Living>,
    /// Once it has shown itself to be a task.
    resume: Option<&'static Entry>,
    has_been_entered: bool,
    /// How often it is entered now, by any threads, and since when.
    entries: u32,
    entered_at: u64,
    /// What [`ENTERED`] was before.
    outer: u64,
    busy: u64,
    later_fields: Fields,
}

impl Layer {
    /// A new layer.
    pub fn new() -> Self {
        Self
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Layer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if !thread::is_enabled() {
            return;
        }
        Fields::with(|fields| {
            fields.text("level", format_args!("{}", event.metadata().level()));
            event.record(fields);
            let class = fields.class(event.metadata().target(), Role::Event);
            thread::record(class, fields.bytes.len(), |_, room| copy(&fields.bytes, room));
        });
    }

    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        let Some(own) = context.span(id) else { return };
        let parent = own.parent().and_then(|parent| Some(parent.extensions().get::<Progress>()?.span.id));
        let span = Fields::with(|fields| {
            attributes.record(fields);
            let class = fields.class(attributes.metadata().name(), Role::Creation);
            Living::create(class, &fields.bytes, parent.unwrap_or(0))
        });
        LAST_MADE.set(span.id);
        own.extensions_mut().replace(Progress::new(span));
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        Fields::with(|fields| {
            values.record(fields);
            with_progress(id, &context, |progress| {
                progress.later_fields.update(fields);
                progress.step(fields.class(RECORD, Role::Step), &fields.bytes);
            });
        });
    }

    fn on_follows_from(&self, id: &span::Id, from: &span::Id, context: Context<'_, S>) {
        if let Some(from) = with_progress(from, &context, |progress| progress.span.id) {
            with_progress(id, &context, |progress| progress.step(&FOLLOWS, &from.to_le_bytes()));
        }
    }

    fn on_enter(&self, id: &span::Id, context: Context<'_, S>) {
        with_progress(id, &context, Progress::enter);
    }

    fn on_exit(&self, id: &span::Id, context: Context<'_, S>) {
        with_progress(id, &context, Progress::exit);
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        with_progress(&id, &context, Progress::close);
    }
}

fn with_progress<S: Subscriber + for<'a> LookupSpan<'a>, T>(
    id: &span::Id,
    context: &Context<'_, S>,
    work: impl FnOnce(&mut Progress) -> T,
) -> Option<T> {
    context.span(id)?.extensions_mut().get_mut().map(work)
}

impl Progress {
    fn new(span: Arc<Living>) -> Self {
        Self {
            span,
            resume: None,
            has_been_entered: false,
            entries: 0,
            entered_at: 0,
            outer: 0,
            busy: 0,
            later_fields: Fields::default(),
        }
    }

    fn enter(&mut self) {
        if std::mem::replace(&mut self.has_been_entered, true) || LAST_MADE.get() != self.span.id {
            self.become_task();
        }
        self.outer = ENTERED.replace(self.span.id);
        let time = self.step(self.resume.unwrap_or(&ENTER), &[]);
        if self.entries == 0 {
            self.entered_at = time;
        }
        self.entries += 1;
    }

    fn exit(&mut self) {
        let time = self.step(&EXIT, &[]);
        if self.entries == 1 {
            self.busy += time.saturating_sub(self.entered_at);
        }
        self.entries = self.entries.saturating_sub(1);
        if ENTERED.get() == self.span.id {
            ENTERED.set(self.outer);
        } else {
            self.become_task();
        }
        LAST_EXITED.set(self.span.id);
    }

    fn close(&mut self) {
        if LAST_EXITED.get() != self.span.id {
            self.become_task();
        }
        self.span.forget();
        if self.span.is_recorded() {
            let class = self.later_fields.class(self.span.class.name, Role::Closing);
            thread::record(class, 3 * size_of::<u64>() + self.later_fields.bytes.len(), |time, room| {
                self.span.id.put(room);
                self.busy.put(room);
                time.saturating_sub(self.span.created() + self.busy).put(room);
                copy(&self.later_fields.bytes, room);
            });
        }
    }

    fn become_task(&mut self) {
        self.resume.get_or_insert_with(|| resume_class(self.span.class.name));
    }

    /// Gives the time, whether or not it is recorded.
    fn step(&self, class: &'static Entry, fields: &[u8]) -> u64 {
        if !self.span.is_recorded() {
            return clock::monotonic();
        }
        thread::record(class, self.span.id.size() + fields.len(), |_, room| {
            self.span.id.put(room);
            copy(fields, room);
        })
    }
}
