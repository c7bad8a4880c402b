//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

/// Reads, converts and queries CTF, XRay, ovni and Heph traces.
///
/// PATH is a trace, a folder to search for traces, an archive, or `-` for standard input. Formats are told by content,
/// and several inputs merge into one timeline. With no command, `print` is meant, and it takes babeltrace2's options.
#[derive(Parser)]
#[command(name = "tracemill", version, arg_required_else_help = true, max_term_width = 110, after_help = "\
Examples:
  tracemill examples/shop
  tracemill stats examples/shop

Exit status: 0 all was read; 1 refused; 2 wrong usage; 3 damaged, with every surviving event delivered.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print the events in time order (the default command)
    #[command(after_help = "\
Examples:
  tracemill examples/shop --clock-seconds --limit 5
  tracemill examples/shop --event 'shop:order_*' --where 'order > 2' --format jsonl")]
    Print(Print),
    /// Describe the format, clocks, streams, time range and event classes
    #[command(after_help = "Example:\n  tracemill info examples/shop")]
    Info(Summary),
    /// Count the events by name, stream and time
    #[command(after_help = "Example:\n  tracemill stats examples/shop --json")]
    Stats(Summary),
    /// Decode every field, and report loss and damage
    #[command(after_help = "Example:\n  tracemill check examples/shop --strict")]
    Check(Summary),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  tracemill completions bash > tracemill.bash")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    #[command(after_help = "Example:\n  tracemill manual > tracemill.1")]
    Manual,
}

/// What every command that reads takes.
#[derive(Args)]
pub struct Input {
    /// Traces, folders to search, archives, or `-`
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,

    /// Start at this time: SECONDS[.NANOS], [YYYY-MM-DD] hh:mm[:ss[.NANOS]], or +DURATION from the first event
    #[arg(short, long, value_name = "TIME", allow_hyphen_values = true, help_heading = "Selection")]
    pub begin: Option<String>,
    /// Stop after this time
    #[arg(short, long, value_name = "TIME", allow_hyphen_values = true, help_heading = "Selection")]
    pub end: Option<String>,
    /// Both at once
    #[arg(short, long, value_name = "BEGIN,END", allow_hyphen_values = true, conflicts_with_all = ["begin", "end"], help_heading = "Selection")]
    pub timerange: Option<String>,
    /// Only events of this name; `*` and `?` are wildcards (repeatable)
    #[arg(long, value_name = "GLOB", help_heading = "Selection")]
    pub event: Vec<String>,
    /// Only events for which this holds, such as 'status >= 500 && procname == "worker*"'
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true, help_heading = "Selection")]
    pub filter: Vec<String>,
    /// Only the first N events
    #[arg(long, value_name = "N", help_heading = "Selection")]
    pub limit: Option<u64>,
    /// Only the time during which all streams of a trace were recording
    #[arg(long, help_heading = "Selection")]
    pub stream_intersection: bool,

    /// Use N threads [default: one for each core, up to 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..), help_heading = "Reading")]
    pub threads: Option<u16>,
    /// Hold the trace to its specification, and stop at the first breach
    #[arg(long, help_heading = "Reading")]
    pub strict: bool,
    /// Take XRay's function names from this executable, shared object or YAML map
    #[arg(long, value_name = "FILE", help_heading = "Reading")]
    pub instr_map: Option<PathBuf>,
    /// The AES key of CTF 1.6 packets: 32 raw bytes or 64 hex digits
    #[arg(long, value_name = "FILE", help_heading = "Reading")]
    pub key_file: Option<PathBuf>,
    /// Read the paths as bare CTF stream files under this metadata
    #[arg(long, value_name = "FILE", help_heading = "Reading")]
    pub metadata: Option<PathBuf>,

    /// Add DURATION, such as -1.5s or 20ms, to the times of the input PATH (repeatable)
    #[arg(long, value_name = "PATH=DURATION", help_heading = "Clocks")]
    pub shift: Vec<String>,
    /// Add seconds to all times
    #[arg(long, value_name = "SEC", allow_hyphen_values = true, help_heading = "Clocks")]
    pub clock_offset: Option<i64>,
    /// Add nanoseconds to all times
    #[arg(long, value_name = "NS", allow_hyphen_values = true, help_heading = "Clocks")]
    pub clock_offset_ns: Option<i64>,
    /// Take all clocks to have the same origin
    #[arg(long, help_heading = "Clocks")]
    pub clock_force_correlate: bool,
    /// Read and show times in UTC, not in the local time zone
    #[arg(long, help_heading = "Clocks")]
    pub clock_gmt: bool,
}

#[derive(Args)]
pub struct Summary {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
#[command(args_override_self = true)]
pub struct Print {
    /// What to print
    #[arg(long, value_enum, default_value = "text")]
    pub format: PrintFormat,
    /// Write to this file, not to standard output
    #[arg(short = 'w', long = "output", value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub text: crate::babeltrace::TextOptions,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PrintFormat {
    Text,
    Jsonl,
    Csv,
}
