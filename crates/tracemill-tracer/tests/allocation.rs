//! A signal handler may have interrupted the allocator, so recording must not call it: not even for a thread's first
//! event, a class's first, or a new slot.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use tracemill_tracer::{Config, WhenFull, event, span};

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    static CALLS: Cell<u64> = const { Cell::new(0) };
}

// SAFETY: it only passes the calls on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        CALLS.set(CALLS.get() + 1);
        unsafe { System.dealloc(start, layout) }
    }
}

event!(fn in_files(text: &str); fn in_memory(text: &str); fn drained(text: &str));
span!(fn work(id: u32));

#[test]
fn recording_never_calls_the_allocator() {
    let scratch = tempfile::tempdir().unwrap();
    let cases = [
        (Config::flight_recorder_in(scratch.path().join("rings")), in_files as fn(&str)),
        (Config::flight_recorder(), in_memory),
        (Config::folder(scratch.path().join("folder")).when_full(WhenFull::Block), drained),
    ];
    for (config, record) in cases {
        let session = config.clone().buffer_bytes(4096).start().unwrap();
        let calls = std::thread::spawn(move || {
            let before = CALLS.get();
            for id in 0..1000 {
                let _span = work(id);
                record("some text");
            }
            CALLS.get() - before
        });
        assert_eq!((calls.join().unwrap(), session.finish().dropped), (0, 0), "{config:?}");
    }
    assert!(CALLS.get() > 0);
    assert_eq!(tracemill::Trace::open(scratch.path().join("folder")).unwrap().check().unwrap().events, 3000);
}
