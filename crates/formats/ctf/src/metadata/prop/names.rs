//! The names that the parser and the printer of this dialect must agree on.

use crate::metadata::model::Register;

/// The namespace of the standard user attributes.
pub const STD: &str = "diamon.org/ctf/ns/std";
/// The member under which a root that is no structure is shown.
pub const SOLE_MEMBER: &str = "value";
pub const TAGS: [(&str, Register); 9] = [
    ("magic", Register::Magic),
    ("uuid", Register::Uuid),
    ("data-stream-class-id", Register::StreamClassId),
    ("data-stream-id", Register::StreamId),
    ("packet-total-size", Register::TotalSize),
    ("packet-content-size", Register::ContentSize),
    ("packet-sequence-number", Register::Sequence),
    ("discarded-event-record-count", Register::Discarded),
    ("event-record-class-id", Register::EventId),
];
pub const CLOCK_NOW: &str = "update-data-stream-clock-now";
pub const CLOCK_AFTER: &str = "update-data-stream-clock-after-packet";
