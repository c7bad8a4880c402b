//! What can be chosen about printed events.

use std::path::PathBuf;

/// What [`Trace::print`](crate::Trace::print) writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PrintFormat {
    /// For CTF, byte for byte babeltrace2's text.
    Text,
    /// One JSON object a line.
    JsonLines,
    /// A column for each key, with the context and fields as JSON.
    Csv,
}

/// How text shows a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeStyle {
    /// `hh:mm:ss.nnnnnnnnn`.
    TimeOfDay,
    /// The date, then the time of day.
    Date,
    /// Seconds from the clock's origin.
    Seconds,
    /// The clock's raw value.
    Cycles,
}

/// Settings for [`Trace::print`](crate::Trace::print). All but `format` concern text alone; the defaults are babeltrace2's.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PrintOptions {
    /// Text, JSON Lines or CSV.
    pub format: PrintFormat,
    /// How times are shown.
    pub time: TimeStyle,
    /// Shows times in UTC, not in the local time zone.
    pub utc: bool,
    /// Shows the time since the previous event.
    pub delta: bool,
    /// Uses terminal colours.
    pub color: bool,
    /// Also escapes the control characters past ASCII, which babeltrace2 lets through.
    pub terminal: bool,
    /// Names the time, the event's name and the like.
    pub header_names: bool,
    /// Names the contexts and the payload.
    pub scope_names: bool,
    /// Names the contexts' fields.
    pub context_names: bool,
    /// Names the payload's fields.
    pub payload_names: bool,
    /// Shows the trace's name.
    pub trace_name: bool,
    /// Shows the trace's `hostname` entry.
    pub hostname: bool,
    /// Shows the trace's `domain` entry.
    pub domain: bool,
    /// Shows the trace's `procname` entry.
    pub procname: bool,
    /// Shows the trace's `vpid` entry.
    pub vpid: bool,
    /// Shows the event's log level.
    pub log_level: bool,
    /// Shows the event's model URI.
    pub model_uri: bool,
    /// Adds `debug_info` to the context of LTTng-UST's events that have `ip` and `vpid`, in any format.
    pub debug_info: Option<DebugInfoOptions>,
}

/// Where [`PrintOptions::debug_info`] finds binaries, and how it shows them; as in babeltrace2.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct DebugInfoOptions {
    /// The folder of separate debug files, in place of `/usr/lib/debug`.
    pub dir: Option<PathBuf>,
    /// What is put before the path of each binary. The default is the first of the [symbols](crate::Options::symbols).
    pub target_prefix: Option<String>,
    /// Shows the whole paths of binaries and sources.
    pub full_path: bool,
}

impl Default for PrintOptions {
    fn default() -> Self {
        Self {
            format: PrintFormat::Text,
            time: TimeStyle::TimeOfDay,
            utc: false,
            delta: true,
            color: false,
            terminal: false,
            header_names: false,
            scope_names: false,
            context_names: true,
            payload_names: true,
            trace_name: false,
            hostname: true,
            domain: false,
            procname: true,
            vpid: true,
            log_level: false,
            model_uri: false,
            debug_info: None,
        }
    }
}
