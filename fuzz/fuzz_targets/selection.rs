//! Filters and times.
#![no_main]

use tracemill::{Selection, Trace};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let trace = Trace::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/shop")).unwrap();
    for selection in [Selection::new().filter(text), Selection::new().utc(true).begin(text)] {
        let _ = trace.select(&selection).and_then(|trace| trace.check());
    }
});
