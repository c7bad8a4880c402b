//! Classes, events and spans.

use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;

use tracemill_tracer::internal::{GENERATION, OpenSpan, Role, copy};
use tracemill_tracer::{Class, FieldType, is_enabled};

use crate::status::{FAILED, Failure, INVALID, NOT_STARTED, OK, attempt, required};

/// By their numbers in the header, which start at 1, with their sizes. A text has none of its own.
const TYPES: [(FieldType, usize); 13] = [
    (FieldType::U8, 1),
    (FieldType::U16, 2),
    (FieldType::U32, 4),
    (FieldType::U64, 8),
    (FieldType::I8, 1),
    (FieldType::I16, 2),
    (FieldType::I32, 4),
    (FieldType::I64, 8),
    (FieldType::F32, 4),
    (FieldType::F64, 8),
    (FieldType::Bool, 1),
    (FieldType::Str, 0),
    (FieldType::Address, 8),
];
const ROLES: [Role; 3] = [Role::Event, Role::Begin, Role::Counter];
const MAX_FIELDS: usize = 128;

/// `tracemill_class`.
pub struct CClass {
    class: Class,
    is_span: bool,
    fields: Box<[Slot]>,
    /// The bytes of all fields but the texts.
    fixed_bytes: usize,
    has_text: bool,
}

#[derive(Clone, Copy)]
struct Slot {
    type_number: c_int,
    size: u32,
}

/// `tracemill_field`.
#[repr(C)]
pub struct CField {
    name: *const c_char,
    type_number: c_int,
}

/// `tracemill_value`. A number's bytes are the low ones of `bits`, and a text's address is all of them.
#[repr(C)]
pub struct CValue {
    type_number: c_int,
    bits: u64,
}

/// `tracemill_span`.
#[repr(C)]
pub struct CSpan {
    class: Option<&'static CClass>,
    began: u64,
    outer: u64,
}

/// The header's macros look at this, and make no call while it points to zero.
#[unsafe(export_name = "tracemill_generation_")]
static GENERATION_FOR_C: &AtomicU64 = &GENERATION;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tracemill_declare(
    kind: c_int,
    name: *const c_char,
    fields: *const CField,
    count: usize,
) -> Option<&'static CClass> {
    // This has a static link take the part of the library that starts it under `tracemill record`.
    #[cfg(target_os = "linux")]
    std::hint::black_box(&tracemill_tracer::internal::START_IF_RECORDED);
    let declare = || {
        let role = numbered(&ROLES, kind).ok_or_else(|| Failure::invalid(format!("{kind} is no kind of class")))?;
        // SAFETY: they are null, or a string and `count` fields.
        let (name, fields) = unsafe { (required(name, "the name")?, items(fields, count)) };
        let fields = fields.ok_or_else(|| Failure::invalid(format!("the fields are null, or over {MAX_FIELDS}")))?;
        let mut members = Vec::new();
        let mut slots = Vec::new();
        for &CField { name, type_number } in fields {
            let wrong = || Failure::invalid(format!("{type_number} is no type"));
            let (ty, size) = numbered(&TYPES, type_number).ok_or_else(wrong)?;
            // SAFETY: it is null or a string.
            members.push((unsafe { required(name, "a field's name") }?.to_string_lossy(), ty));
            slots.push(Slot { type_number, size: size as u32 });
        }
        let members: Vec<_> = members.iter().map(|(name, ty)| (&**name, *ty)).collect();
        Ok(&*Box::leak(Box::new(CClass {
            class: Class::interned(&name.to_string_lossy(), role, &members),
            is_span: role == Role::Begin,
            fixed_bytes: slots.iter().map(|slot| slot.size as usize).sum(),
            has_text: slots.iter().any(|slot| slot.size == 0),
            fields: slots.into(),
        })))
    };
    attempt(declare).ok()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tracemill_record(
    class: Option<&'static CClass>,
    values: *const CValue,
    count: usize,
) -> c_int {
    // SAFETY: the caller's.
    let Some((class, values)) = (unsafe { checked(class, values, count) }).filter(|(class, _)| !class.is_span) else {
        return INVALID;
    };
    if !is_enabled() {
        return NOT_STARTED;
    }
    // SAFETY: the values have the types of the class.
    without_panic(|| unsafe { _ = class.class.write(class.size_of(values), |room| class.put(values, room)) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tracemill_begin(
    span: *mut CSpan,
    class: Option<&'static CClass>,
    values: *const CValue,
    count: usize,
) -> c_int {
    if span.is_null() {
        return INVALID;
    }
    // SAFETY: it may be written.
    let set = |value| unsafe { span.write(value) };
    set(CSpan { class: None, began: 0, outer: 0 });
    // SAFETY: the caller's.
    let Some((class, values)) = (unsafe { checked(class, values, count) }).filter(|(class, _)| class.is_span) else {
        return INVALID;
    };
    if !is_enabled() {
        return NOT_STARTED;
    }
    without_panic(|| {
        // SAFETY: the values have the types of the class.
        let OpenSpan { began, outer, .. } =
            unsafe { class.class.begin(class.size_of(values), |room| class.put(values, room)) };
        set(CSpan { class: Some(class), began, outer });
    })
}

/// For the macros, whose types are right by their making: an event whose fields fit two words.
#[unsafe(no_mangle)]
pub extern "C" fn tracemill_record_packed_(class: Option<&'static CClass>, low: u64, high: u64) {
    if let Some(&CClass { class, fixed_bytes, .. }) = class {
        without_panic(
            #[inline(always)]
            || {
                _ = class.write(
                    fixed_bytes,
                    #[inline(always)]
                    move |room| unpack(low, high, room),
                )
            },
        );
    }
}

/// The same for a span's beginning.
#[unsafe(no_mangle)]
pub extern "C" fn tracemill_begin_packed_(span: &mut CSpan, class: Option<&'static CClass>, low: u64, high: u64) {
    if let Some(of) = class {
        without_panic(|| {
            let OpenSpan { began, outer, .. } = of.class.begin(
                of.fixed_bytes,
                #[inline(always)]
                move |room| unpack(low, high, room),
            );
            *span = CSpan { class, began, outer };
        });
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn tracemill_end(span: Option<&mut CSpan>) {
    if let Some(CSpan { class, began, outer }) = span
        && let Some(class) = class.take()
    {
        without_panic(|| OpenSpan { class: class.class, began: *began, outer: *outer }.end());
    }
}

impl CClass {
    #[inline(always)]
    unsafe fn size_of(&self, values: &[CValue]) -> usize {
        if !self.has_text {
            return self.fixed_bytes;
        }
        let texts = self.fields.iter().zip(values).filter(|(slot, _)| slot.size == 0);
        // SAFETY: these values are texts.
        self.fixed_bytes + texts.map(|(_, value)| unsafe { value.text() }.len()).sum::<usize>()
    }

    #[inline(always)]
    unsafe fn put(&self, values: &[CValue], room: &mut &mut [u8]) {
        for (slot, value) in self.fields.iter().zip(values) {
            let bytes = value.bits.to_le_bytes();
            match slot.size {
                4 => copy(&bytes[..4], room),
                8 => copy(&bytes, room),
                2 => copy(&bytes[..2], room),
                1 => copy(&bytes[..1], room),
                // SAFETY: this value is a text.
                _ => copy(unsafe { value.text() }, room),
            }
        }
    }
}

impl CValue {
    /// With its NUL. A null pointer is an empty text.
    unsafe fn text(&self) -> &[u8] {
        let start = std::ptr::with_exposed_provenance::<c_char>(self.bits as usize);
        // SAFETY: it is a string.
        if start.is_null() { b"\0" } else { unsafe { CStr::from_ptr(start) }.to_bytes_with_nul() }
    }
}

/// Fills the room from the low bytes on. Its first and its last word may overlap, and copying those needs no call.
#[inline(always)]
fn unpack(low: u64, high: u64, room: &mut &mut [u8]) {
    match room.len() {
        size @ 8..=16 => {
            let last = ((u128::from(high) << 64 | u128::from(low)) >> (8 * (size - 8))) as u64;
            room[..8].copy_from_slice(&low.to_le_bytes());
            room[size - 8..].copy_from_slice(&last.to_le_bytes());
        }
        size @ 4..8 => {
            room[..4].copy_from_slice(&(low as u32).to_le_bytes());
            room[size - 4..].copy_from_slice(&((low >> (8 * (size - 4))) as u32).to_le_bytes());
        }
        size => copy(&low.to_le_bytes()[..size.min(4)], room),
    }
}

/// The class and the values, if those have its types.
#[inline(always)]
unsafe fn checked<'a>(
    class: Option<&'static CClass>,
    values: *const CValue,
    count: usize,
) -> Option<(&'static CClass, &'a [CValue])> {
    let class = class.filter(|class| class.fields.len() == count)?;
    // SAFETY: they are null, or `count` values.
    let values = unsafe { items(values, count) }?;
    class
        .fields
        .iter()
        .zip(values)
        .all(|(slot, value)| slot.type_number == value.type_number)
        .then_some((class, values))
}

#[inline(always)]
unsafe fn items<'a, T>(start: *const T, count: usize) -> Option<&'a [T]> {
    match count {
        0 => Some(&[]),
        // SAFETY: there are so many.
        1..=MAX_FIELDS if !start.is_null() => Some(unsafe { std::slice::from_raw_parts(start, count) }),
        _ => None,
    }
}

fn numbered<T: Copy>(all: &[T], number: c_int) -> Option<T> {
    all.get(usize::try_from(number).ok()?.checked_sub(1)?).copied()
}

/// It keeps no message, which a signal handler could not allocate.
#[inline(always)]
pub fn without_panic(work: impl FnOnce()) -> c_int {
    if catch_unwind(AssertUnwindSafe(work)).is_ok() { OK } else { FAILED }
}
