//! Opening and selecting.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

use tracemill::{Options, Selection, Trace};

use crate::call::{hand_over, release, required, text};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tracemill_open(
    paths: *const *const c_char,
    count: usize,
    settings: *const *const c_char,
    trace: *mut *mut Trace,
) -> c_int {
    let item = |list: *const *const c_char, index: usize| {
        if list.is_null() {
            return None;
        }
        // SAFETY: a list has the items that are asked for here, and each is null or a string.
        unsafe { text(*list.add(index)) }
    };
    let open = || {
        let paths = (0..count).map(|index| required(item(paths, index), "a path").map(os_text));
        let paths = paths.collect::<Result<Vec<_>, _>>()?;
        let mut options = Options::new();
        for (name, index) in (0..).step_by(2).map_while(|index| Some((item(settings, index)?, index))) {
            let value = required(item(settings, index + 1), "a setting's value")?;
            options = options.add_setting(&name.to_string_lossy(), os_text(value));
        }
        options.open(paths)
    };
    // SAFETY: it is null, or may be written.
    unsafe { hand_over(trace, open) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tracemill_select(
    trace: Option<&Trace>,
    begin: *const c_char,
    end: *const c_char,
    event: *const c_char,
    filter: *const c_char,
    selected: *mut *mut Trace,
) -> c_int {
    // SAFETY: each is null or a string.
    let given = |start| unsafe { text(start) }.map(CStr::to_string_lossy).into_iter();
    let select = || {
        let mut selection = given(begin).fold(Selection::new(), Selection::begin);
        selection = given(end).fold(selection, Selection::end);
        selection = given(event).fold(selection, Selection::event);
        selection = given(filter).fold(selection, Selection::filter);
        required(trace, "the trace")?.select(&selection)
    };
    // SAFETY: it is null, or may be written.
    unsafe { hand_over(selected, select) }
}

#[unsafe(no_mangle)]
pub extern "C" fn tracemill_close(trace: Option<Box<Trace>>) {
    release(trace);
}

fn os_text(text: &CStr) -> &OsStr {
    OsStr::from_bytes(text.to_bytes())
}
