//! Reading traces from C and C++. `include/tracemill/read.h` documents each function.
//!
//! Safety argument. A pointer from C is null or is what the header says, and each is tested for null. No panic leaves a
//! function, nor a stream's callback.
#![allow(unsafe_code, clippy::missing_safety_doc)]

mod call;
mod cursor;
mod table;
mod trace;
