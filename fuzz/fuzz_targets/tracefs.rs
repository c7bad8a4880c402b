//! The kernel's event formats: the text of one, and records that are decoded by it.
#![no_main]

use tracemill_core::{ByteOrder, Extra, Input};
use tracemill_tracefs::{EventFormat, KernelNames, Machine, Target, Tracepoint};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut pieces = tracemill_fuzz::pieces(data);
    let text = String::from_utf8_lossy(pieces.next().unwrap_or_default());
    let Ok(format) = EventFormat::parse("ftrace", &text) else { return };
    let tracepoints = [(ByteOrder::Little, 8), (ByteOrder::Big, 4)]
        .map(|(order, long)| Tracepoint::new(&format, Machine { order, long }));
    for (record, tracepoint) in pieces.zip(tracepoints.iter().cycle()) {
        let bytes = [record, &[0; Input::SLACK]].concat();
        let mut slots = Vec::new();
        let target = &mut Target { slots: &mut slots, extra: &mut Extra::default(), names: &KernelNames::default() };
        if let Some(payload) = tracepoint.decode(&bytes, 0..record.len(), target) {
            // The values are just those of the members.
            let members = &tracepoint.payloads[payload];
            let end = members.iter().fold(Tracepoint::context().len(), |at, member| member.ty.skip(&slots, at));
            assert_eq!(end, slots.len());
        }
    }
});
