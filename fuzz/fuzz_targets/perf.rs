//! perf.data.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| tracemill_fuzz::read(data, &["perf.data"], &Default::default()));
