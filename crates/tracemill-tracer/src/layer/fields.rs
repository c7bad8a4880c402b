//! The `tracing` crate's fields as bytes, and their classes. Each call may give other fields, of other types.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Write;

use tracing_core::field::{self, Visit};

use crate::field::FieldType;
use crate::registry::{Entry, Role};
use crate::thread;

thread_local! {
    static SPARE: RefCell<Fields> = RefCell::default();
    static CLASSES: RefCell<HashMap<(&'static str, Role), Vec<&'static Entry>>> = RefCell::default();
}

#[derive(Default)]
pub struct Fields {
    members: Vec<(&'static str, FieldType)>,
    /// Where each one's bytes end.
    ends: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Fields {
    /// Lends an empty one, whose memory is used again. A field's `Debug` may itself record an event.
    pub fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        let mut fields = SPARE.try_with(RefCell::take).unwrap_or_default();
        fields.members.clear();
        fields.ends.clear();
        fields.bytes.clear();
        let result = work(&mut fields);
        let _ = SPARE.try_with(|spare| spare.replace(fields));
        result
    }

    /// The class that has these fields.
    pub fn class(&self, name: &'static str, role: Role) -> &'static Entry {
        cached(name, role, &self.members, || Entry::interned(name, role, &self.members))
    }

    /// Takes in later values, which replace those of the same names.
    pub fn update(&mut self, later: &Self) {
        let earlier = std::mem::take(self);
        let is_kept = |name| later.members.iter().all(|(other, _)| *other != name);
        for (name, ty, bytes) in earlier.values().filter(|&(name, ..)| is_kept(name)).chain(later.values()) {
            self.put(name, ty, bytes);
        }
    }

    pub fn text(&mut self, name: &'static str, text: std::fmt::Arguments<'_>) {
        let start = self.bytes.len();
        let _ = self.bytes.write_fmt(text);
        self.bytes.truncate(memchr::memchr(0, &self.bytes[start..]).map_or(usize::MAX, |end| start + end));
        self.put(name, FieldType::Str, &[0]);
    }

    fn put(&mut self, name: &'static str, ty: FieldType, bytes: &[u8]) {
        self.members.push((name, ty));
        self.bytes.extend_from_slice(bytes);
        self.ends.push(self.bytes.len());
    }

    fn values(&self) -> impl Iterator<Item = (&'static str, FieldType, &[u8])> {
        let places = [0].iter().chain(&self.ends).zip(&self.ends);
        self.members.iter().zip(places).map(|(&(name, ty), (&start, &end))| (name, ty, &self.bytes[start..end]))
    }
}

/// The class of the events by which tasks of this name go on. That a trace declares it makes them tasks.
pub fn resume_class(name: &'static str) -> &'static Entry {
    cached(name, Role::Step, &[], || Entry::interned(&format!("{name}:resume"), Role::Step, &[]))
}

/// The registered class that the thread has met under this key, or else `find`'s.
fn cached(
    name: &'static str,
    role: Role,
    members: &[(&'static str, FieldType)],
    find: impl Fn() -> &'static Entry,
) -> &'static Entry {
    let register = || {
        let entry = find();
        thread::register(entry);
        entry
    };
    let look_up = |classes: &RefCell<HashMap<_, Vec<&'static Entry>>>| {
        let mut classes = classes.try_borrow_mut().ok()?;
        let alike = classes.entry((name, role)).or_default();
        alike.iter().copied().find(|entry| entry.fields == members).or_else(|| {
            alike.push(register());
            alike.last().copied()
        })
    };
    CLASSES.try_with(look_up).ok().flatten().unwrap_or_else(register)
}

impl Visit for Fields {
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
