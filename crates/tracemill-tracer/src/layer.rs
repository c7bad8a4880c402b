//! Records the events and spans of the `tracing` crate.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Write;
use std::sync::{LazyLock, Mutex};

use tracing_core::callsite::Identifier;
use tracing_core::field::{self, Visit};
use tracing_core::{Event, Metadata, Subscriber, span};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use crate::field::copy;
use crate::lock::lock;
use crate::{Class, FieldType};

/// A layer that records to the current [`Session`](crate::Session).
///
/// An event is named after its target, and has its `level` as a field. A span is recorded each time it is entered,
/// with the fields that it was made with.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Layer;

/// A call site, and the fields that it gave this time with their types.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Key {
    callsite: Option<Identifier>,
    fields: Vec<(&'static str, FieldType)>,
}

#[derive(Default)]
struct Encoder {
    key: Key,
    bytes: Vec<u8>,
    known: HashMap<Key, Class>,
}

/// A span's class and encoded fields.
struct Begin {
    class: Class,
    bytes: Vec<u8>,
}

static CLASSES: LazyLock<Mutex<HashMap<Key, Class>>> = LazyLock::new(Mutex::default);

thread_local! {
    static ENCODER: RefCell<Encoder> = RefCell::default();
}

impl Layer {
    /// A new layer.
    pub fn new() -> Self {
        Self
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Layer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if crate::is_enabled() {
            encode(event.metadata(), |encoder| event.record(encoder), write);
        }
    }

    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        if let Some(span) = context.span(id).filter(|_| crate::is_enabled()) {
            encode(
                attributes.metadata(),
                |encoder| attributes.record(encoder),
                |class, bytes| _ = span.extensions_mut().replace(Begin { class, bytes: bytes.into() }),
            );
        }
    }

    fn on_enter(&self, id: &span::Id, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(begin) = span.extensions().get::<Begin>()
        {
            write(begin.class, &begin.bytes);
        }
    }

    fn on_exit(&self, id: &span::Id, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(begin) = span.extensions().get::<Begin>()
        {
            begin.class.end();
        }
    }
}

fn write(class: Class, bytes: &[u8]) {
    class.write(bytes.len(), |room| copy(bytes, room));
}

fn encode(metadata: &'static Metadata<'static>, record: impl FnOnce(&mut Encoder), then: impl FnOnce(Class, &[u8])) {
    // Taken out, since a field's `Debug` may itself record an event.
    let mut encoder = ENCODER.try_with(RefCell::take).unwrap_or_default();
    encoder.key.callsite = Some(metadata.callsite());
    encoder.key.fields.clear();
    encoder.bytes.clear();
    if metadata.is_event() {
        encoder.text("level", format_args!("{}", metadata.level()));
    }
    record(&mut encoder);
    let class = encoder.known.get(&encoder.key).copied().unwrap_or_else(|| {
        let fields = &encoder.key.fields;
        let register = || {
            if metadata.is_event() {
                Class::event(metadata.target(), fields)
            } else {
                Class::span(metadata.name(), fields)
            }
        };
        let class = *lock(&CLASSES).entry(encoder.key.clone()).or_insert_with(register);
        *encoder.known.entry(encoder.key.clone()).or_insert(class)
    });
    then(class, &encoder.bytes);
    let _ = ENCODER.try_with(|spare| spare.replace(encoder));
}

impl Encoder {
    fn put(&mut self, name: &'static str, ty: FieldType, bytes: &[u8]) {
        self.key.fields.push((name, ty));
        self.bytes.extend_from_slice(bytes);
    }

    fn text(&mut self, name: &'static str, text: std::fmt::Arguments<'_>) {
        let start = self.bytes.len();
        let _ = self.bytes.write_fmt(text);
        self.bytes.truncate(memchr::memchr(0, &self.bytes[start..]).map_or(usize::MAX, |end| start + end));
        self.put(name, FieldType::Str, &[0]);
    }
}

impl Visit for Encoder {
    fn record_u64(&mut self, field: &field::Field, value: u64) {
        self.put(field.name(), FieldType::U64, &value.to_le_bytes());
    }

    fn record_i64(&mut self, field: &field::Field, value: i64) {
        self.put(field.name(), FieldType::I64, &value.to_le_bytes());
    }

    fn record_f64(&mut self, field: &field::Field, value: f64) {
        self.put(field.name(), FieldType::F64, &value.to_le_bytes());
    }

    fn record_bool(&mut self, field: &field::Field, value: bool) {
        self.put(field.name(), FieldType::Bool, &[value.into()]);
    }

    fn record_str(&mut self, field: &field::Field, value: &str) {
        self.text(field.name(), format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &field::Field, value: &dyn std::fmt::Debug) {
        self.text(field.name(), format_args!("{value:?}"));
    }
}
