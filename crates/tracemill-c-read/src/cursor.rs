//! Events one at a time, and their values.

use std::collections::HashMap;
use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;

use tracemill::{Error, Event, Events, Field, Result, Trace, Value};

use crate::call::{ABSENT, EVENT, OK, answer, hand_over, release, required, text};

const UNSIGNED: c_int = 1;
const SIGNED: c_int = 2;
const REAL: c_int = 3;
const TEXT: c_int = 4;
const BLOB: c_int = 5;
const OTHER: c_int = 6;

pub struct Cursor {
    trace: Trace,
    events: Events,
    is_at_event: bool,
    /// By name, those that have been asked for.
    fields: HashMap<CString, Field>,
    /// What C has been given of this event.
    lent: Vec<Vec<u8>>,
}

/// `tracemill_datum`.
#[repr(C)]
pub struct Datum {
    ty: c_int,
    as_unsigned: u64,
    as_signed: i64,
    as_real: f64,
    bytes: *const c_char,
    size: usize,
}

/// `tracemill_outcome`.
#[repr(C)]
pub struct COutcome {
    events: u64,
    lost_events: u64,
    lost_packets: u64,
    gaps: u64,
    skipped_bytes: u64,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tracemill_events(trace: Option<&Trace>, cursor: *mut *mut Cursor) -> c_int {
    let start = || {
        let trace = required(trace, "the trace")?.clone();
        Ok(Cursor { events: trace.events(), trace, is_at_event: false, fields: HashMap::new(), lent: Vec::new() })
    };
    // SAFETY: it is null, or may be written.
    unsafe { hand_over(cursor, start) }
}

#[unsafe(no_mangle)]
pub extern "C" fn tracemill_next(cursor: Option<&mut Cursor>) -> c_int {
    answer(|| {
        let cursor = required(cursor, "the cursor")?;
        cursor.lent.clear();
        cursor.is_at_event = false;
        cursor.is_at_event = cursor.events.next()?.is_some();
        Ok(if cursor.is_at_event { EVENT } else { OK })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tracemill_close_cursor(cursor: Option<Box<Cursor>>) {
    release(cursor);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tracemill_get(
    cursor: Option<&mut Cursor>,
    name: *const c_char,
    datum: Option<&mut MaybeUninit<Datum>>,
) -> c_int {
    answer(|| {
        let Cursor { trace, events, is_at_event, fields, lent } = required(cursor, "the cursor")?;
        // SAFETY: it is null or a string.
        let name = required(unsafe { text(name) }, "the name")?;
        let datum = required(datum, "the datum")?.write(Datum::of_number(0, 0, 0.0));
        let event = current(events, *is_at_event)?;
        if !fields.contains_key(name) {
            fields.insert(name.into(), trace.field(&name.to_string_lossy())?);
        }
        let mut of_bytes =
            |ty, bytes: &[u8]| Datum { bytes: lend(lent, bytes), size: bytes.len(), ..Datum::of_number(ty, 0, 0.0) };
        *datum = match fields.get_mut(name).and_then(|field| field.get(event)) {
            None | Some(Value::Null) => return Ok(ABSENT),
            Some(Value::Text(bytes)) => of_bytes(TEXT, bytes),
            Some(Value::Blob(bytes)) => of_bytes(BLOB, bytes),
            Some(Value::Float(real)) => Datum::of_number(REAL, real as i128, real),
            Some(Value::Bool(flag)) => Datum::of_number(UNSIGNED, flag.into(), u8::from(flag).into()),
            Some(Value::Signed(number)) => Datum::of_number(SIGNED, number.into(), number as f64),
            Some(other) => match (other.as_u64(), other.as_i64()) {
                (Some(number), _) => Datum::of_number(UNSIGNED, number.into(), number as f64),
                (_, Some(number)) => Datum::of_number(SIGNED, number.into(), number as f64),
                _ => of_bytes(OTHER, other.to_string().as_bytes()),
            },
        };
        Ok(OK)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tracemill_fields_json(
    cursor: Option<&mut Cursor>,
    json: Option<&mut MaybeUninit<*const c_char>>,
) -> c_int {
    answer(|| {
        let cursor = required(cursor, "the cursor")?;
        let text = tracemill::internal::fields_json(current(&cursor.events, cursor.is_at_event)?);
        required(json, "the place for the text")?.write(lend(&mut cursor.lent, text.as_bytes()));
        Ok(OK)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tracemill_outcome_of(cursor: Option<&Cursor>, place: Option<&mut MaybeUninit<COutcome>>) -> c_int {
    answer(|| {
        let &tracemill::Outcome { events, lost_events, lost_packets, gaps, skipped_bytes, .. } =
            required(cursor, "the cursor")?.events.outcome();
        required(place, "the outcome")?.write(COutcome { events, lost_events, lost_packets, gaps, skipped_bytes });
        Ok(OK)
    })
}

impl Datum {
    fn of_number(ty: c_int, integer: i128, as_real: f64) -> Self {
        Self { ty, as_unsigned: integer as u64, as_signed: integer as i64, as_real, bytes: c"".as_ptr(), size: 0 }
    }
}

fn current(events: &Events, is_at_event: bool) -> Result<Event<'_>> {
    is_at_event.then(|| events.last_given()).ok_or_else(|| Error::usage("the cursor is at no event"))
}

/// A copy with a NUL after it.
fn lend(lent: &mut Vec<Vec<u8>>, bytes: &[u8]) -> *const c_char {
    let copy = [bytes, &[0]].concat();
    let start = copy.as_ptr().cast();
    lent.push(copy);
    start
}
