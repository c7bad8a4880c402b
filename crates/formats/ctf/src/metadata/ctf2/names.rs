//! The names that the parser and the printer of this dialect must agree on.

/// The attribute namespace in which babeltrace2 keeps what CTF 1.8 had and CTF 2 has not.
pub const BABELTRACE: &str = "babeltrace.org,2020";
/// LTTng writes the same attributes under its own.
pub const LTTNG: &str = "lttng.org,2009";
pub const LOG_LEVELS: [&str; 15] = [
    "emergency",
    "alert",
    "critical",
    "error",
    "warning",
    "notice",
    "info",
    "debug:system",
    "debug:program",
    "debug:process",
    "debug:module",
    "debug:unit",
    "debug:function",
    "debug:line",
    "debug",
];
