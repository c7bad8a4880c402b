//! The metadata of all four dialects, and the streams that it describes.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| tracemill_fuzz::read(data, &["metadata", "stream"], &Default::default()));
