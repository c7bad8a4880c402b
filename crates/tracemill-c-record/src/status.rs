//! How a call ends: a code, and for some calls a message that the thread can ask for.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use tracemill_tracer::Error;
use tracemill_tracer::internal::unnoticed;

pub const OK: c_int = 0;
pub const INVALID: c_int = -1;
pub const NOT_STARTED: c_int = -2;
pub const FAILED: c_int = -3;

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

pub struct Failure {
    pub code: c_int,
    pub message: String,
}

#[unsafe(no_mangle)]
pub extern "C" fn tracemill_record_error() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Gives the code of a failure, and keeps its message.
pub fn attempt<T>(call: impl FnOnce() -> Result<T, Failure>) -> Result<T, c_int> {
    let panicked = |_| Err(Failure { code: FAILED, message: "an internal error of the tracer".into() });
    unnoticed(|| catch_unwind(AssertUnwindSafe(call))).unwrap_or_else(panicked).map_err(|failure| {
        let _ = MESSAGE.try_with(|message| message.replace(CString::new(failure.message).unwrap_or_default()));
        failure.code
    })
}

pub fn code_of(call: impl FnOnce() -> Result<(), Failure>) -> c_int {
    attempt(call).err().unwrap_or(OK)
}

/// `what` names the argument.
pub unsafe fn required<'a>(text: *const c_char, what: &str) -> Result<&'a CStr, Failure> {
    // SAFETY: it is a string.
    (!text.is_null())
        .then(|| unsafe { CStr::from_ptr(text) })
        .ok_or_else(|| Failure::invalid(format!("{what} is null")))
}

impl Failure {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self { code: INVALID, message: message.into() }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { code: FAILED, message: error.to_string() }
    }
}
