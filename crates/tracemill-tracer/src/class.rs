//! Classes of events, counters and spans. A class is registered once, and lasts as long as the process.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::field::{Field, FieldType, Value};
use crate::registry::{Entry, Members, Role};
use crate::thread;

thread_local! {
    /// When the thread's innermost span began; or one that has ended, after spans have crossed.
    static INNERMOST: AtomicU64 = const { AtomicU64::new(0) };
}

/// A class of events, of counters or of spans.
#[derive(Debug, Clone, Copy)]
pub struct Class(&'static Entries);

/// The CTF classes of a [`Class`].
#[derive(Debug)]
pub struct Entries {
    pub first: &'static Entry,
    /// Only a span has these events.
    pub end: &'static Entry,
    pub crossing_end: &'static Entry,
}

/// Ends a span when it is dropped, on the thread that began it.
///
/// Guards may be dropped in any order, as when tasks hold them across an `await`. Each ends its own span.
#[must_use = "the span ends when this is dropped"]
pub struct SpanGuard(Option<OpenSpan>, PhantomData<*const ()>);

#[derive(Clone, Copy)]
pub struct OpenSpan {
    pub class: Class,
    pub began: u64,
    /// What `INNERMOST` was before.
    pub outer: u64,
}

impl Class {
    /// Registers a class of events.
    pub fn event(name: &str, fields: &[(&str, FieldType)]) -> Self {
        Self::register(Entry::leaked, name, Role::Event, fields)
    }

    /// Registers a class of events whose numeric fields are each a series of values, which timelines plot.
    pub fn counter(name: &str, fields: &[(&str, FieldType)]) -> Self {
        Self::register(Entry::leaked, name, Role::Counter, fields)
    }

    /// Registers a class of spans, whose fields are given when they begin.
    pub fn span(name: &str, fields: &[(&str, FieldType)]) -> Self {
        Self::register(Entry::leaked, name, Role::Begin, fields)
    }

    /// Records an event, or a span of no duration. Values that are missing or of another kind are zero or empty.
    pub fn record(self, values: &[Value<'_>]) {
        drop(self.enter(values));
    }

    /// Begins a span; for any other class, records an event.
    pub fn enter(self, values: &[Value<'_>]) -> SpanGuard {
        if !thread::is_enabled() {
            return SpanGuard::of(None);
        }
        let values = || self.fields().iter().zip(values.iter().copied().chain(std::iter::repeat(Value::Str(""))));
        let size = values().map(|((_, ty), value)| ty.size().unwrap_or_else(|| value.text().size())).sum();
        let fill = |room: &mut &mut [u8]| values().for_each(|((_, ty), value)| value.put(*ty, room));
        if self.role() == Role::Begin {
            return SpanGuard::of(Some(self.begin(size, fill)));
        }
        self.write(size, fill);
        SpanGuard::of(None)
    }

    fn register(
        entry: fn(&str, Role, &[(&str, FieldType)]) -> &'static Entry,
        name: &str,
        role: Role,
        fields: &[(&str, FieldType)],
    ) -> Self {
        let first = entry(name, role, fields);
        thread::register(first);
        let mut entries = Entries { first, end: first, crossing_end: first };
        if role == Role::Begin {
            entries.end = entry(name, Role::End, &[]);
            entries.crossing_end = entry(name, Role::CrossingEnd, &[]);
            thread::register(entries.end);
        }
        Self(Box::leak(Box::new(entries)))
    }
}

/// For the macros and the C library.
#[doc(hidden)]
impl Class {
    pub const fn of(entries: &'static Entries) -> Self {
        Self(entries)
    }

    /// Registers a class, unless its like is registered already.
    pub fn interned(name: &str, role: Role, fields: &[(&str, FieldType)]) -> Self {
        Self::register(Entry::interned, name, role, fields)
    }

    #[inline(always)]
    pub fn role(self) -> Role {
        self.0.first.role
    }

    #[inline(always)]
    pub fn fields(self) -> Members {
        self.0.first.fields
    }

    /// `fill` writes the `size` bytes of the fields.
    #[inline(always)]
    pub fn write(self, size: usize, fill: impl Fn(&mut &mut [u8])) -> u64 {
        thread::record(
            self.0.first,
            size,
            #[inline(always)]
            move |_, room| fill(room),
        )
    }

    #[inline(always)]
    pub fn begin(self, size: usize, fill: impl Fn(&mut &mut [u8])) -> OpenSpan {
        let began = self.write(size, fill);
        INNERMOST.with(|innermost| {
            let outer = innermost.load(Relaxed);
            innermost.store(began, Relaxed);
            OpenSpan { class: self, began, outer }
        })
    }
}

impl OpenSpan {
    /// A reader takes a plain end for that of the innermost span of its name. Any other says how long it was open.
    #[inline(never)]
    pub fn end(self) {
        let is_innermost = INNERMOST.with(|innermost| {
            let is_innermost = innermost.load(Relaxed) == self.began;
            if is_innermost {
                innermost.store(self.outer, Relaxed);
            }
            is_innermost
        });
        if !thread::is_enabled() || crate::forks::is_parents(self.began) {
            return;
        }
        if is_innermost {
            thread::record(self.class.0.end, 0, |_, _| {});
        } else {
            thread::record(self.class.0.crossing_end, 8, |time, room| time.saturating_sub(self.began).put(room));
        }
    }
}

impl SpanGuard {
    #[doc(hidden)]
    #[inline]
    pub fn of(span: Option<OpenSpan>) -> Self {
        Self(span, PhantomData)
    }
}

impl Drop for SpanGuard {
    #[inline]
    fn drop(&mut self) {
        if let Some(span) = self.0 {
            span.end();
        }
    }
}
