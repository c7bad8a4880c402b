//! babeltrace2's command line, so that `alias babeltrace2=tracemill` works.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;
use tracemill::{DebugInfoOptions, Error, PrintOptions, Result, TimeStyle};

use crate::component::{Color, Component, Sink};

/// These were no commands in an earlier release. So with no further path, each still prints a trace of its name.
const LATER_COMMANDS: [&str; 6] = ["threads", "explain", "ros", "graph", "view", "record"];
const UNSUPPORTED_COMMANDS: [&str; 3] = ["run", "query", "list-plugins"];
const UNSUPPORTED_OPTIONS: [&str; 4] = ["--plugin-path", "--run-args", "--run-args-0", "--connect"];

#[derive(Args)]
#[command(next_help_heading = "Text, as in babeltrace2")]
pub struct TextOptions {
    /// Show times as SECONDS.NANOS
    #[arg(long)]
    clock_seconds: bool,
    /// Show times in clock cycles
    #[arg(long)]
    clock_cycles: bool,
    /// Show the date too
    #[arg(long)]
    clock_date: bool,
    /// Leave out the time since the previous event
    #[arg(long)]
    no_delta: bool,
    /// Use colours; into a pipe, only with BABELTRACE_TERM_COLOR=ALWAYS or CLICOLOR_FORCE=1
    #[arg(long, value_enum, value_name = "WHEN", default_value = "auto")]
    color: Color,
    /// Show these: all, trace, trace:hostname, trace:domain, trace:procname, trace:vpid, loglevel, emf
    #[arg(short, long, value_name = "FIELD,…")]
    fields: Option<String>,
    /// Show the names of these: all, none, payload, context, scope, header
    #[arg(short, long, value_name = "NAME,…")]
    names: Option<String>,
    /// Add the binary, function and source line of each event's `ip`; in JSON Lines and CSV too
    #[arg(long)]
    debug_info: bool,
    /// The same, with separate debug files from here [default: /usr/lib/debug]
    #[arg(long, value_name = "DIR")]
    debug_info_dir: Option<PathBuf>,
    /// The same, with the whole paths of binaries and sources
    #[arg(long)]
    debug_info_full_path: bool,
    /// The same, with this put before the path of each binary
    #[arg(long, value_name = "DIR")]
    debug_info_target_prefix: Option<String>,
    /// Not needed: formats are told by content
    #[arg(short, long, value_name = "FORMAT", value_parser = ["ctf", "lttng-live"])]
    input_format: Option<String>,
    /// babeltrace2's outputs; `ctf` writes CTF 1.8 to the folder given with -w
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text")]
    output_format: Sink,
    /// The same by its class: sink.text.pretty, sink.utils.counter or sink.utils.dummy
    #[arg(short, long, value_name = "CLASS", conflicts_with = "output_format")]
    component: Vec<String>,
    /// The component's parameters
    #[arg(short, long, value_name = "KEY=VALUE,…", requires = "component")]
    params: Vec<String>,
    #[arg(short, long, short_alias = 'd', aliases = ["debug", "omit-home-plugin-path", "omit-system-plugin-path"], hide = true)]
    verbose: bool,
    #[arg(short, long, alias = "retry-duration", hide = true)]
    log_level: Option<String>,
}

/// Where the events go, by the options and the component together.
pub struct Choice {
    pub sink: Sink,
    pub path: Option<PathBuf>,
    /// For [`Sink::Counter`].
    pub hides_zero: bool,
}

/// Puts in the `print` that may be left out, and refuses by name what only babeltrace2 has.
pub fn normalize(mut arguments: Vec<OsString>, commands: fn() -> clap::Command) -> Result<Vec<OsString>> {
    let words: Vec<_> = arguments
        .iter()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned())
        .take_while(|word| word != "--")
        .collect();
    let options = || words.iter().map(|word| word.split('=').next().unwrap_or_default());
    let Some(first) = arguments.get(1).map(|word| word.to_string_lossy().into_owned()) else { return Ok(arguments) };
    let command =
        Some(first.as_str()).filter(|word| UNSUPPORTED_COMMANDS.contains(word) && !std::path::Path::new(word).exists());
    if let Some(name) = command.or_else(|| options().find(|option| UNSUPPORTED_OPTIONS.contains(option))) {
        let error = Error::usage(format_args!("babeltrace2's `{name}` is not supported"));
        return Err(error.advise("tracemill has no plugins or component graphs; see `tracemill --help`."));
    }
    let asks_for_help = |word: &str| ["-h", "--help", "help", "-V", "--version"].contains(&word);
    if first == "convert" && !options().any(|option| option == "--to" || asks_for_help(option)) {
        arguments[1] = "print".into();
    } else if !asks_for_help(&first) && commands().find_subcommand(&first).is_none() {
        arguments.insert(1, "print".into());
    } else if LATER_COMMANDS.contains(&&*first) && std::path::Path::new(&first).exists() {
        let mut as_print = arguments.clone();
        as_print.insert(1, "print".into());
        let is_wrong =
            |words: &[OsString]| commands().try_get_matches_from(words).is_err_and(|error| error.use_stderr());
        if is_wrong(&arguments) && !is_wrong(&as_print) {
            return Ok(as_print);
        }
    }
    Ok(arguments)
}

impl TextOptions {
    /// Sets how text looks. `path` is that of `-w`.
    pub fn choose(&self, options: &mut PrintOptions, path: Option<PathBuf>) -> Result<Choice> {
        let mut choice = Choice { sink: self.output_format, path, hides_zero: false };
        let mut color = self.color;
        self.apply(options)?;
        let components = self.component.iter().map(|class| Component::new(class, &self.params));
        let mut components = components.collect::<Result<Vec<_>>>()?;
        if components.len() > 1 {
            return Err(Error::usage("there can be only one --component"));
        }
        if let Some(mut component) = components.pop() {
            choice.sink = component.sink;
            match component.sink {
                Sink::Text => {
                    component.apply(options)?;
                    color = component.color()?.unwrap_or(color);
                    choice.path = component.path().or(choice.path);
                }
                Sink::Counter => choice.hides_zero = component.hides_zero()?,
                _ => {}
            }
            component.finish()?;
        }
        let to_stdout = choice.path.is_none();
        options.terminal = to_stdout && std::io::stdout().is_terminal();
        options.color = color.is_shown(options.terminal, to_stdout);
        Ok(choice)
    }

    fn apply(&self, options: &mut PrintOptions) -> Result<()> {
        options.time = match (self.clock_cycles, self.clock_seconds, self.clock_date) {
            (true, ..) => TimeStyle::Cycles,
            (_, true, _) => TimeStyle::Seconds,
            (.., true) => TimeStyle::Date,
            _ => TimeStyle::TimeOfDay,
        };
        options.delta = !self.no_delta;
        options.debug_info = self.debug_info();
        let o = options;
        set(
            &self.names,
            "--names",
            &mut [
                ("payload arg args", &mut o.payload_names),
                ("context ctx", &mut o.context_names),
                ("scope", &mut o.scope_names),
                ("header", &mut o.header_names),
                ("none", &mut false),
            ],
        )?;
        set(
            &self.fields,
            "--fields",
            &mut [
                ("trace", &mut o.trace_name),
                ("trace:hostname", &mut o.hostname),
                ("trace:domain", &mut o.domain),
                ("trace:procname", &mut o.procname),
                ("trace:vpid", &mut o.vpid),
                ("loglevel", &mut o.log_level),
                ("emf", &mut o.model_uri),
                ("callsite", &mut false),
            ],
        )
    }

    fn debug_info(&self) -> Option<DebugInfoOptions> {
        let mut options = DebugInfoOptions::default();
        options.dir.clone_from(&self.debug_info_dir);
        options.target_prefix.clone_from(&self.debug_info_target_prefix);
        options.full_path = self.debug_info_full_path;
        (self.debug_info || options.dir.is_some() || options.target_prefix.is_some() || options.full_path)
            .then_some(options)
    }
}

/// If a list is given, turns on the flags that it names and no others.
fn set(list: &Option<String>, option: &str, flags: &mut [(&str, &mut bool)]) -> Result<()> {
    let Some(list) = list else { return Ok(()) };
    let words: Vec<_> = list.split(',').map(str::trim).collect();
    let names = |spellings: &str, word: &str| word == "all" || spellings.split(' ').any(|spelling| spelling == word);
    if let Some(word) = words.iter().find(|word| !flags.iter().any(|(spellings, _)| names(spellings, word))) {
        let known: Vec<_> = flags.iter().filter_map(|(spellings, _)| spellings.split(' ').next()).collect();
        return Err(Error::usage(format_args!("{option} does not know `{word}`"))
            .advise(format_args!("It takes all, {}.", known.join(", "))));
    }
    flags.iter_mut().for_each(|(spellings, flag)| **flag = words.iter().any(|word| names(spellings, word)));
    Ok(())
}
