//! What is known of particular tracers: their faults, each with the versions that have it, and their guarantees.

use tracemill_core::TraceInfo;

#[derive(Clone, Copy, Default)]
pub struct Quirks {
    /// A packet's last events may be later than its `timestamp_end`.
    pub event_after_packet: bool,
    /// A packet's first event may be earlier than its `timestamp_begin`.
    pub event_before_packet: bool,
    /// The tracer itself sees to it that times rise within a packet, as LTTng's ring buffer does.
    pub keeps_order: bool,
}

impl Quirks {
    pub fn of(trace: &TraceInfo) -> Self {
        let number = |key| trace.env_int(key).unwrap_or(0);
        let version =
            (number("tracer_major"), number("tracer_minor"), number("tracer_patch").max(number("tracer_patchlevel")));
        let tracer = trace.env_text("tracer_name").unwrap_or_default();
        Self {
            event_after_packet: tracer.starts_with("lttng-") && version < (2, 11, 0),
            event_before_packet: tracer == "barectf" && version < (2, 3, 1),
            keeps_order: tracer.starts_with("lttng-"),
        }
    }
}
