//! XRay logs and their maps.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| tracemill_fuzz::read(data, &["log", "map"], &Default::default()));
