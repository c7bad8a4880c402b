//! The types and values of an event's fields, and how each is stored.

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
    /// 64 bits, shown in hexadecimal.
    Address,
}

/// A field's value, for a [`Class`](crate::Class) that is registered at run time. A number is converted to its field's type.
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

impl FieldType {
    /// `None` for text.
    #[inline]
    pub(crate) fn size(self) -> Option<usize> {
        match self {
            Self::U8 | Self::I8 | Self::Bool => Some(1),
            Self::U16 | Self::I16 => Some(2),
            Self::U32 | Self::I32 | Self::F32 => Some(4),
            Self::U64 | Self::I64 | Self::F64 | Self::Address => Some(8),
            Self::Str => None,
        }
    }

    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }
}

impl<'a> Value<'a> {
    #[inline]
    pub(crate) fn text(self) -> &'a str {
        if let Self::Str(text) = self { text } else { "" }
    }

    #[inline]
    pub(crate) fn put(self, ty: FieldType, room: &mut &mut [u8]) {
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

/// Fills the start of `room`, and leaves the rest there.
#[inline(always)]
pub fn copy(bytes: &[u8], room: &mut &mut [u8]) {
    if let Some(place) = room.split_off_mut(..bytes.len()) {
        place.copy_from_slice(bytes);
    }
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
