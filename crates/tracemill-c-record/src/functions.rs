//! The hooks that `-finstrument-functions` calls.

use std::ffi::c_void;

use tracemill_tracer::FieldType::Address;
use tracemill_tracer::internal::{Entry, Role, record};
use tracemill_tracer::{Field, is_enabled};

use crate::binaries;
use crate::events::without_panic;

static ENTRY: Entry = Entry::new("tracemill:func_entry", Role::Event, &[("addr", Address), ("call_site", Address)]);
static EXIT: Entry = Entry::new("tracemill:func_exit", Role::Event, &[("addr", Address)]);

#[unsafe(no_mangle)]
pub extern "C" fn __cyg_profile_func_enter(function: *const c_void, call_site: *const c_void) {
    std::hint::black_box(&tracemill_tracer::internal::START_IF_RECORDED);
    if is_enabled() {
        without_panic(|| {
            binaries::have_recorded(function.addr());
            record(&ENTRY, 16, |_, room| {
                function.addr().put(room);
                call_site.addr().put(room);
            });
        });
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn __cyg_profile_func_exit(function: *const c_void, _call_site: *const c_void) {
    if is_enabled() {
        without_panic(|| _ = record(&EXIT, 8, |_, room| function.addr().put(room)));
    }
}
