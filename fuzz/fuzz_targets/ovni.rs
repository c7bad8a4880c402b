//! An ovni thread, its metadata, and the clock offsets.
#![no_main]

const FILES: [&str; 3] =
    ["loom.a/proc.1/thread.1/stream.obs", "loom.a/proc.1/thread.1/stream.json", "clock-offsets.txt"];

libfuzzer_sys::fuzz_target!(|data: &[u8]| tracemill_fuzz::read(data, &FILES, &Default::default()));
