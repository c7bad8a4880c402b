//! The tracer for C and C++. `include/tracemill/record.h` documents each function, and has the macros.
//!
//! Safety argument. A pointer from C is null or is what the header says. Each is tested for null, and numbers that stand
//! for choices are checked before they become Rust's enums. No panic leaves a function.
#![allow(unsafe_code, clippy::missing_safety_doc)]

#[cfg(target_os = "linux")]
mod binaries;
mod events;
#[cfg(target_os = "linux")]
mod functions;
mod session;
mod status;
