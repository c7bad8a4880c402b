//! What all calls do with their arguments and their failures.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use tracemill::{Error, ErrorKind, Result};

pub const OK: c_int = 0;
pub const EVENT: c_int = 1;
const INVALID: c_int = -1;
const FAILED: c_int = -3;
pub const ABSENT: c_int = -4;

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

#[unsafe(no_mangle)]
pub extern "C" fn tracemill_read_error() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Gives the call's code, or that of its failure, whose message is kept.
pub fn answer(call: impl FnOnce() -> Result<c_int>) -> c_int {
    without_panic(call).unwrap_or_else(|error| {
        let _ = MESSAGE.try_with(|message| message.replace(CString::new(error.to_string()).unwrap_or_default()));
        if error.kind() == ErrorKind::Usage { INVALID } else { FAILED }
    })
}

pub fn without_panic<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| Err(Error::new("an internal error of tracemill")))
}

/// `what` names the argument.
pub fn required<T>(argument: Option<T>, what: &str) -> Result<T> {
    argument.ok_or_else(|| Error::usage(format_args!("{what} is null")))
}

pub unsafe fn text<'a>(start: *const c_char) -> Option<&'a CStr> {
    // SAFETY: it is a string.
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) })
}

/// Gives C a new object, or a null pointer if that cannot be made.
pub unsafe fn hand_over<T>(place: *mut *mut T, make: impl FnOnce() -> Result<T>) -> c_int {
    answer(|| {
        let place = required(std::ptr::NonNull::new(place), "the place for the result")?;
        // SAFETY: it may be written.
        let set = |pointer| unsafe { place.write(pointer) };
        set(std::ptr::null_mut());
        set(Box::into_raw(Box::new(make()?)));
        Ok(OK)
    })
}

pub fn release<T>(object: Option<Box<T>>) {
    answer(|| {
        drop(object);
        Ok(OK)
    });
}
