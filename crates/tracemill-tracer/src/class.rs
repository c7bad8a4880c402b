//! Classes of events and of spans. A class is registered once, and lasts as long as the process.

use std::marker::PhantomData;

use tracemill_core::Kind;

use crate::field::{Field, FieldType, Value};
use crate::lock::lock;
use crate::registry::{CLASSES, Declared};
use crate::session::active;
use crate::thread;

/// A class of events or of spans.
#[derive(Debug, Clone, Copy)]
pub struct Class {
    id: u32,
    kind: Kind,
    types: &'static [FieldType],
}

/// Ends a span when it is dropped, on the thread that began it.
#[must_use = "the span ends when this is dropped"]
pub struct SpanGuard(Option<Class>, PhantomData<*const ()>);

impl Class {
    /// Registers a class of events.
    pub fn event(name: &str, fields: &[(&str, FieldType)]) -> Self {
        Self::register(name, Kind::Instant, fields)
    }

    /// Registers a class of spans, whose fields are given when they begin.
    pub fn span(name: &str, fields: &[(&str, FieldType)]) -> Self {
        Self::register(name, Kind::Begin, fields)
    }

    /// Records an event, or a span of no duration. Values that are missing or of another kind are zero or empty.
    pub fn record(self, values: &[Value<'_>]) {
        drop(self.enter(values));
    }

    /// Begins a span; for a class of events, records one.
    pub fn enter(self, values: &[Value<'_>]) -> SpanGuard {
        SpanGuard::of(thread::is_enabled().then(|| {
            let values = || self.types.iter().zip(values.iter().copied().chain(std::iter::repeat(Value::Str(""))));
            let size = values().map(|(ty, value)| ty.size().unwrap_or_else(|| value.text().size())).sum();
            self.write(size, |room| values().for_each(|(ty, value)| value.put(*ty, room)));
            self
        }))
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn write(self, size: usize, fill: impl FnOnce(&mut &mut [u8])) {
        thread::record(self.id, self.kind, size, fill);
    }

    /// Ends a span of this class.
    #[inline]
    pub(crate) fn end(self) {
        if self.kind == Kind::Begin && thread::is_enabled() {
            thread::record(self.id + 1, Kind::End, 0, |_| {});
        }
    }

    fn register(name: &str, kind: Kind, fields: &[(&str, FieldType)]) -> Self {
        let mut classes = lock(&CLASSES);
        let id = classes.len() as u32;
        classes.push(Declared::new(name, kind, fields));
        if kind == Kind::Begin {
            classes.push(Declared::new(name, Kind::End, &[]));
        }
        drop(classes);
        if let Some(session) = active() {
            session.declare();
        }
        Self { id, kind, types: fields.iter().map(|(_, ty)| *ty).collect::<Vec<_>>().leak() }
    }
}

impl SpanGuard {
    #[doc(hidden)]
    #[inline]
    pub fn of(class: Option<Class>) -> Self {
        Self(class, PhantomData)
    }
}

impl Drop for SpanGuard {
    #[inline]
    fn drop(&mut self) {
        if let Some(class) = self.0 {
            class.end();
        }
    }
}
