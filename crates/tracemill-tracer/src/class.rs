//! Event classes and their fields. A class is registered once, and lasts as long as the process.

use std::marker::PhantomData;
use std::sync::Mutex;

use tracemill_core::{Kind, Type};

use crate::session::{active, lock};
use crate::thread;

/// The bytes of an event before its fields: its class, its time and its kind.
pub const EVENT_HEAD: usize = 13;

/// Every class so far, by id.
pub static CLASSES: Mutex<Vec<Declared>> = Mutex::new(Vec::new());

#[derive(Clone)]
pub struct Declared {
    pub name: String,
    pub kind: Kind,
    pub fields: Vec<(String, FieldType)>,
    /// The bytes of an event, unless it has text.
    size: Option<usize>,
}

/// The type of a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum FieldType {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
    Bool,
    /// Text, which ends at any NUL.
    Str,
}

/// A field's value, for a [`Class`] that is registered at run time. A number is converted to its field's type.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Value<'a> {
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Bool(bool),
    Str(&'a str),
}

/// A Rust type that can be a field: an integer of up to 64 bits, a float, `bool` or `&str`.
pub trait Field: sealed::Sealed {
    #[doc(hidden)]
    const TYPE: FieldType;
    #[doc(hidden)]
    fn size(&self) -> usize;
    #[doc(hidden)]
    fn put(&self, room: &mut &mut [u8]);
}

mod sealed {
    pub trait Sealed {}
}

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
        let declare = |kind, fields: &[(&str, FieldType)]| Declared {
            name: name.into(),
            kind,
            size: fields.iter().try_fold(EVENT_HEAD, |sum, (_, ty)| Some(sum + ty.size()?)),
            fields: fields.iter().map(|&(name, ty)| (name.into(), ty)).collect(),
        };
        let mut classes = lock(&CLASSES);
        let id = classes.len() as u32;
        classes
            .extend([declare(kind, fields)].into_iter().chain((kind == Kind::Begin).then(|| declare(Kind::End, &[]))));
        drop(classes);
        active().into_iter().for_each(|session| session.declare());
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
        self.0.into_iter().for_each(Class::end);
    }
}

impl Declared {
    /// The bytes of the event that starts `bytes`.
    #[inline]
    pub fn size(&self, bytes: &[u8]) -> usize {
        self.size.unwrap_or_else(|| EVENT_HEAD + self.values(bytes).map(|(.., value)| value.len()).sum::<usize>())
    }

    /// Each field of the event that starts `bytes`, with its bytes.
    pub fn values<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = (&'a str, FieldType, &'a [u8])> {
        let mut rest = &bytes[EVENT_HEAD..];
        self.fields.iter().map_while(move |(name, ty)| {
            let size = ty.size().or_else(|| Some(memchr::memchr(0, rest)? + 1))?;
            Some((name.as_str(), *ty, rest.split_off(..size)?))
        })
    }
}

impl FieldType {
    fn size(self) -> Option<usize> {
        [1, 2, 4, 8, 1, 2, 4, 8, 4, 8, 1].get(self as usize).copied()
    }

    pub(crate) fn lowered(self) -> Type {
        let bits = 8 * self.size().unwrap_or(0) as u32;
        match self {
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Type::unsigned(bits),
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Type::signed(bits),
            Self::F32 | Self::F64 => Type::Float(bits),
            Self::Bool => Type::Bool,
            Self::Str => Type::TEXT,
        }
    }
}

impl<'a> Value<'a> {
    fn text(self) -> &'a str {
        if let Self::Str(text) = self { text } else { "" }
    }

    fn put(self, ty: FieldType, room: &mut &mut [u8]) {
        let (int, real) = match self {
            Self::Unsigned(number) => (number, number as f64),
            Self::Signed(number) => (number as u64, number as f64),
            Self::Float(number) => (number as i64 as u64, number),
            Self::Bool(flag) => (flag.into(), f64::from(u8::from(flag))),
            Self::Str(_) => (0, 0.0),
        };
        match ty {
            FieldType::Str => self.text().put(room),
            FieldType::F32 => (real as f32).put(room),
            FieldType::F64 => real.put(room),
            FieldType::Bool => (int != 0).put(room),
            _ => copy(&int.to_le_bytes()[..ty.size().unwrap_or(0)], room),
        }
    }
}

#[inline(always)]
pub fn copy(bytes: &[u8], room: &mut &mut [u8]) {
    room.split_off_mut(..bytes.len()).into_iter().for_each(|place| place.copy_from_slice(bytes));
}

macro_rules! fields {
    ($($ty:ty as $stored:ty => $name:ident),*) => {$(
        impl sealed::Sealed for $ty {}

        impl Field for $ty {
            const TYPE: FieldType = FieldType::$name;

            #[inline(always)]
            fn size(&self) -> usize {
                size_of::<$stored>()
            }

            #[inline(always)]
            fn put(&self, room: &mut &mut [u8]) {
                copy(&(*self as $stored).to_le_bytes(), room);
            }
        }
    )*};
}

fields!(
    u8 as u8 => U8, u16 as u16 => U16, u32 as u32 => U32, u64 as u64 => U64, usize as u64 => U64,
    i8 as i8 => I8, i16 as i16 => I16, i32 as i32 => I32, i64 as i64 => I64, isize as i64 => I64,
    f32 as f32 => F32, f64 as f64 => F64, bool as u8 => Bool
);

impl sealed::Sealed for &str {}

impl Field for &str {
    const TYPE: FieldType = FieldType::Str;

    #[inline]
    fn size(&self) -> usize {
        memchr::memchr(0, self.as_bytes()).unwrap_or(self.len()) + 1
    }

    #[inline]
    fn put(&self, room: &mut &mut [u8]) {
        copy(&self.as_bytes()[..self.size() - 1], room);
        copy(&[0], room);
    }
}
