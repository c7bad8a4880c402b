//! The time zone in which times are shown and read.

use jiff::tz::TimeZone;

/// UTC, or else the local zone.
pub fn zone(utc: bool) -> TimeZone {
    // jiff would first list every zone on the system, which takes longer than printing a small trace.
    let from_file = || {
        let bytes = std::env::var_os("TZ").is_none().then(|| std::fs::read("/etc/localtime").ok())??;
        TimeZone::tzif("local", &bytes).ok()
    };
    if utc { TimeZone::UTC } else { from_file().unwrap_or_else(TimeZone::system) }
}
