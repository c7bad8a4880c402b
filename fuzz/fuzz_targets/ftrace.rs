//! trace.dat.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| tracemill_fuzz::read(data, &["trace.dat"], &Default::default()));
