//! The command line.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use tracemill::{AccountFormat, SortBy, SpanKind, ThreadOrder, ThreadsBy};

use crate::settings::Settings;

const TABLE_FORMATS: &[(&str, AccountFormat)] =
    &[("table", AccountFormat::Table), ("json", AccountFormat::Json), ("csv", AccountFormat::Csv)];

const FIGURES: &[(&str, SortBy)] = &[
    ("count", SortBy::Count),
    ("sum", SortBy::Sum),
    ("self", SortBy::SelfTime),
    ("min", SortBy::Min),
    ("median", SortBy::Median),
    ("p90", SortBy::P90),
    ("p99", SortBy::P99),
    ("max", SortBy::Max),
];

/// Reads, converts and queries CTF, perf, ftrace, XRay, ovni and Heph traces.
///
/// PATH is a trace, a folder to search for traces, an archive, or `-` for standard input. Formats are told by content,
/// and several inputs merge into one timeline. With no command, `print` is meant, and it takes babeltrace2's options.
#[derive(Parser)]
#[command(
    name = "tracemill",
    version,
    arg_required_else_help = true,
    max_term_width = 110,
    after_help = "\
Examples:
  tracemill examples/shop
  tracemill stats examples/shop

Exit status: 0 all was read; 1 refused; 2 wrong usage; 3 damaged, with every surviving event delivered;
4 `account --fail-over` found a span that grew."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

// Building only the chosen command's arguments saves a fifth of the instructions of a small job.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Print the events in time order (the default command)
    #[command(after_help = "\
Examples:
  tracemill examples/shop --clock-seconds --limit 5
  tracemill examples/shop --event 'shop:order_*' --where 'order > 2' --format jsonl")]
    Print(Print),
    /// Describe the format, clocks, streams, time range and event classes; or list an executable's XRay map
    #[command(after_help = "Example:\n  tracemill info examples/shop")]
    Info(Summary),
    /// Count the events by name, stream and time
    #[command(after_help = "Example:\n  tracemill stats examples/shop --json")]
    Stats(Summary),
    /// Decode every field, and report loss and damage
    #[command(after_help = "Example:\n  tracemill check examples/shop --strict")]
    Check(Summary),
    /// Write the selected events in another format
    #[command(after_help = "\
Examples:
  tracemill convert examples/shop --to perfetto -o shop.pftrace
  tracemill convert examples/shop --limit 10 --to ctf-1.6 --compress xz --checksum sha1 -o small")]
    Convert(Convert),
    /// Sum up the durations of spans by name
    #[command(after_help = "\
Examples:
  tracemill account examples/shop --sort self
  tracemill account examples/shop --span 'shop:order_begin,shop:order_end,order' --format json")]
    Account(Account),
    /// Print self time by call stack: folded, or as a flame graph
    #[command(after_help = "Example:\n  tracemill stacks examples/shop --format svg > flame.svg")]
    Stacks(Stacks),
    /// Show who calls whom, how often and for how long
    #[command(after_help = "\
Examples:
  tracemill graph examples/shop > calls.dot
  tracemill graph examples/shop --around price")]
    Graph(Graph),
    /// Show how long each thread ran, waited for a CPU and was blocked
    #[command(after_help = "\
Examples:
  tracemill threads examples/server --top 5
  tracemill threads examples/server --group-by cpu")]
    Threads(Threads),
    /// Say why the slowest spans took so long, or what a thread waited for
    #[command(after_help = "\
Examples:
  tracemill explain examples/server
  tracemill explain examples/server --event app:request_begin --where 'id == 7' --format json")]
    Explain(Explain),
    /// Sum up ROS 2's callbacks, timers and topics
    #[command(after_help = "Example:\n  tracemill ros examples/robot")]
    Ros(Ros),
    /// Look at a trace of any size in the browser, until interrupted
    ///
    /// A time range is the first window, and --event and --where are the event list's first filter. The index is kept in
    /// the folder that TRACEMILL_CACHE names, or else in the user's cache folder.
    #[command(after_help = "Example:\n  tracemill view examples/server")]
    View(View),
    /// Write the viewer's page as one HTML file, with a bounded part of the trace in it
    #[command(after_help = "Example:\n  tracemill report examples/shop -o shop.html")]
    Report(Report),
    /// Send a trace to a collector, over TCP or UDP
    #[command(after_help = "Example:\n  tracemill send examples/shop --to udp://127.0.0.1:5350")]
    Send {
        /// The collector: tcp://HOST:PORT or udp://HOST:PORT
        #[arg(long, value_name = "URL")]
        to: String,
        /// Over UDP, the bytes to send a second [default: 20M]
        #[arg(long, value_name = "SIZE", value_parser = size)]
        rate: Option<u64>,
        #[command(flatten)]
        input: Input,
    },
    /// Receive traces into a folder, until interrupted. There is no authentication
    #[command(after_help = "Example:\n  tracemill collect --listen tcp://:5350 -o received --quota 2G")]
    Collect(Collect),
    /// Run a program, and trace it and its children
    ///
    /// The program is built with -finstrument-functions, or linked with the tracer. Its exit status is the command's.
    #[command(after_help = "Example:\n  tracemill record -o run -- ./app")]
    Record(Record),
    /// Run SQL over a trace (it comes with the Python package)
    #[command(disable_help_flag = true)]
    Sql {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true, value_name = "QUERY PATH")]
        arguments: Vec<std::ffi::OsString>,
    },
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

// What every command that reads takes. As a doc comment, this would replace the commands' own descriptions.
#[derive(Args)]
pub struct Input {
    /// Traces, folders to search, archives, a FIFO, a serial device, or `-`; for `print`, also an LTTng live URL, net://HOST[/host/NAME/SESSION]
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
    /// Stop this long after --begin, or else after the first event
    #[arg(long, value_name = "DURATION", conflicts_with_all = ["end", "timerange"], help_heading = "Selection")]
    pub duration: Option<String>,
    /// Only events of this name, or the spans that they begin; `*` and `?` are wildcards (repeatable)
    #[arg(long, value_name = "GLOB", help_heading = "Selection")]
    pub event: Vec<String>,
    /// Leave out events of this name, or the spans that they begin (repeatable)
    #[arg(long, value_name = "GLOB", help_heading = "Selection")]
    pub exclude: Vec<String>,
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
    #[command(flatten)]
    pub settings: Settings<true>,
    /// Set the serial device that is the input to this speed [default: as it is]
    #[arg(long, value_name = "RATE", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Reading")]
    pub baud: Option<u32>,
    /// The field that tells an event's thread, if it is none that tracemill knows
    #[arg(long, value_name = "FIELD", help_heading = "Reading")]
    pub thread: Option<String>,
    /// An event that gives a CPU to a thread, and its fields with that thread's id and name (repeatable)
    #[arg(long, value_name = "EVENT,THREAD[,NAME]", help_heading = "Reading")]
    pub switch: Vec<String>,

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
    /// Keep reading as the trace grows, until interrupted
    #[arg(long)]
    pub follow: bool,
    /// Write to this file, not to standard output
    #[arg(short = 'w', long = "output", value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub text: crate::babeltrace::TextOptions,
}

#[derive(Args)]
pub struct Spans {
    /// Pair these events into spans: within a thread, or across threads by KEYs, each FIELD or FIELD=FIELD (repeatable)
    #[arg(long, value_name = "BEGIN,END[,KEY]…")]
    pub span: Vec<String>,
    /// Only spans of this kind (repeatable)
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = span_kind())]
    pub kind: Vec<SpanKind>,
}

#[derive(Args)]
pub struct Destination {
    /// The file or folder to write
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    /// Replace OUT if it is a file, an empty folder, or a folder with nothing but one trace or one output of ours
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct Convert {
    /// The format to write
    #[arg(long, value_name = "FORMAT", value_parser = PossibleValuesParser::new(tracemill::internal::targets()))]
    pub to: String,
    #[command(flatten)]
    pub destination: Destination,
    #[command(flatten)]
    pub settings: Settings<false>,
    /// Also keep what gives the selected events their names and threads: other events, and perf's and ftrace's side band
    #[arg(long)]
    pub keep_context: bool,
    /// For Paraver, of an ovni trace: also write how many CPUs do each thing
    #[arg(long)]
    pub breakdown: bool,
    /// For timelines and Parquet, make a series of this numeric field (repeatable)
    #[arg(long, value_name = "EVENT.FIELD")]
    pub counter: Vec<String>,
    #[command(flatten)]
    pub spans: Spans,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
#[group(skip)]
pub struct Baseline {
    /// Compare with this other run
    #[arg(long, value_name = "OTHER")]
    pub baseline: Option<PathBuf>,
    /// The other run's instrumentation map, if it is another build (repeatable)
    #[arg(long, value_name = "FILE", requires = "baseline")]
    pub baseline_map: Vec<PathBuf>,
    /// The other run's --symbols, if it is another build (repeatable)
    #[arg(long, value_name = "DIR", requires = "baseline")]
    pub baseline_symbols: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Account {
    /// What to print
    #[arg(long, default_value = "table", value_parser = one_of(TABLE_FORMATS))]
    pub format: AccountFormat,
    /// List the spans that have no end, by thread: after a crash, what each was doing
    #[arg(long, conflicts_with_all = ["baseline", "group_by"])]
    pub open: bool,
    /// The column to sort by
    #[arg(long, value_name = "COLUMN", default_value = "sum", value_parser = one_of(&[
        ("name", SortBy::Name), ("count", SortBy::Count), ("sum", SortBy::Sum), ("self", SortBy::SelfTime), ("min", SortBy::Min),
        ("median", SortBy::Median), ("p90", SortBy::P90), ("p99", SortBy::P99), ("max", SortBy::Max),
    ]))]
    pub sort: SortBy,
    /// Split each name by `thread`, `cpu`, `rank`, `node`, `topic`, `file`, or a key or field of the event that begins the span (repeatable)
    #[arg(long, alias = "by", value_name = "FIELD")]
    pub group_by: Vec<String>,
    /// Print only the first N rows; in tables, of each kind
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// How many of each row's slowest spans the JSON lists
    #[arg(long, value_name = "N", default_value = "3")]
    pub slowest: u16,
    #[command(flatten)]
    pub baseline: Baseline,
    /// Exit with 4 if a span's figure has grown by more since the baseline, such as median=10% (repeatable)
    #[arg(long, value_name = "COLUMN=PERCENT", requires = "baseline")]
    pub fail_over: Vec<String>,
    /// Spans that are fewer in either run do not fail [default: 3]
    #[arg(long, value_name = "N", requires = "fail_over")]
    pub min_count: Option<u64>,
    /// A time that is shorter does not fail [default: 1us]
    #[arg(long, value_name = "DURATION", requires = "fail_over")]
    pub min_duration: Option<String>,
    #[command(flatten)]
    pub spans: Spans,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct Stacks {
    /// What to print
    #[arg(long, default_value = "folded", value_parser = ["folded", "svg", "json"])]
    pub format: String,
    /// Keep the threads apart, each as the first frame of its stacks
    #[arg(long, alias = "by", value_name = "WHAT", value_parser = ["thread"])]
    pub group_by: Option<String>,
    /// Give how many spans or samples have each stack, not their time
    #[arg(long)]
    pub count: bool,
    /// Turn each stack round, so that it starts at the function that took the time
    #[arg(long, alias = "inverted")]
    pub invert: bool,
    /// Fold the events' call chains, even if the trace has spans
    #[arg(long, conflicts_with_all = ["span", "kind"])]
    pub samples: bool,
    #[command(flatten)]
    pub baseline: Baseline,
    /// Write to this file, not to standard output
    #[arg(short, long, short_alias = 'w', value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub spans: Spans,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct Graph {
    /// What to print [default: dot, or with --around table]
    #[arg(long, value_parser = ["dot", "json", "table"])]
    pub format: Option<String>,
    /// Only this function, with its callers and callees; `*` and `?` are wildcards
    #[arg(long, value_name = "NAME")]
    pub around: Option<String>,
    /// Only the N functions with the most time
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// In DOT, what an edge shows beside its count, and is as thick as
    #[arg(long, value_name = "COLUMN", default_value = "sum", value_parser = one_of(FIGURES))]
    pub edges: SortBy,
    /// Write to this file, not to standard output
    #[arg(short, long, short_alias = 'w', value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub baseline: Baseline,
    #[command(flatten)]
    pub spans: Spans,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct Threads {
    /// What to print
    #[arg(long, default_value = "table", value_parser = one_of(TABLE_FORMATS))]
    pub format: AccountFormat,
    /// What a row stands for
    #[arg(long, alias = "by", value_name = "WHAT", default_value = "thread", value_parser = one_of(&[
        ("thread", ThreadsBy::Thread), ("process", ThreadsBy::Process), ("cpu", ThreadsBy::Cpu),
    ]))]
    pub group_by: ThreadsBy,
    /// The column to sort by; `latency` is the worst time from a wake-up to a CPU
    #[arg(long, value_name = "COLUMN", default_value = "running", value_parser = one_of(&[
        ("running", ThreadOrder::Running), ("runnable", ThreadOrder::Runnable), ("blocked", ThreadOrder::Blocked),
        ("switches", ThreadOrder::Switches), ("latency", ThreadOrder::Latency),
    ]))]
    pub sort: ThreadOrder,
    /// Print only the first N rows
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct Explain {
    /// What to print
    #[arg(long, default_value = "text", value_parser = ["text", "json"])]
    pub format: String,
    /// How many spans to explain
    #[arg(long, value_name = "N", default_value = "3")]
    pub slowest: u16,
    /// Explain this thread over the time range, and no span (repeatable)
    #[arg(long, value_name = "TID", conflicts_with_all = ["span", "kind", "slowest"])]
    pub tid: Vec<u64>,
    #[command(flatten)]
    pub spans: Spans,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct Ros {
    /// What to print
    #[arg(long, default_value = "table", value_parser = ["table", "json"])]
    pub format: String,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct View {
    /// The address to serve at; port 0 is any free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0")]
    pub listen: String,
    /// Print the address, and open no browser
    #[arg(long)]
    pub no_open: bool,
    /// Plot this numeric field (repeatable)
    #[arg(long, value_name = "EVENT.FIELD")]
    pub counter: Vec<String>,
    #[command(flatten)]
    pub spans: Spans,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct Report {
    #[command(flatten)]
    pub destination: Destination,
    /// Plot this numeric field (repeatable)
    #[arg(long, value_name = "EVENT.FIELD")]
    pub counter: Vec<String>,
    #[command(flatten)]
    pub spans: Spans,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct Collect {
    /// tcp://[HOST]:PORT or udp://[HOST]:PORT; with no host, loopback
    #[arg(long, value_name = "URL", required_unless_present = "from")]
    pub listen: Option<String>,
    /// Store the CTF stream of this serial device or FIFO, or of `-`, instead
    #[arg(long, value_name = "PATH", conflicts_with = "listen", requires = "metadata")]
    pub from: Option<PathBuf>,
    /// That stream's metadata
    #[arg(long, value_name = "FILE", conflicts_with = "listen")]
    pub metadata: Option<PathBuf>,
    /// Set that serial device to this speed
    #[arg(long, value_name = "RATE", conflicts_with = "listen", value_parser = clap::value_parser!(u32).range(1..))]
    pub baud: Option<u32>,
    /// The folder, in which each sender gets a numbered trace
    #[arg(short, long, value_name = "DIR")]
    pub output: PathBuf,
    /// The most to write, such as 500M or 2G
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "16G")]
    pub quota: u64,
}

#[derive(Args)]
pub struct Record {
    /// A new or empty folder, in which each process gets a trace
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    pub command: Vec<std::ffi::OsString>,
}

/// Bytes, perhaps with K, M, G or T for a power of 1,024.
fn size(text: &str) -> Result<u64, &'static str> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = text[digits.len()..].to_uppercase();
    let power =
        ["", "K", "M", "G", "T"].iter().position(|known| *known == unit.trim_end_matches('B').trim_end_matches('I'));
    let bytes = digits.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * 1024f64.powi(power as i32));
    bytes.filter(|bytes| *bytes >= 1.0).map(|bytes| bytes as u64).ok_or("expected a size such as 500M or 2G")
}

fn span_kind() -> impl TypedValueParser<Value = SpanKind> {
    PossibleValuesParser::new(SpanKind::ALL.iter().map(|kind| kind.as_str())).try_map(|name| name.parse::<SpanKind>())
}

/// A parser for the names of a library's values.
fn one_of<T: Copy + Send + Sync>(choices: &'static [(&'static str, T)]) -> impl TypedValueParser<Value = T> {
    let value = |given: String| choices.iter().find(|(name, _)| *name == given).unwrap_or(&choices[0]).1;
    PossibleValuesParser::new(choices.iter().map(|(name, _)| name)).map(value)
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PrintFormat {
    Text,
    Jsonl,
    Csv,
}
