//! Each command, as calls to the library.

use std::io::IsTerminal;

use clap::CommandFactory;
use tracemill::internal::{LiveInput, count_messages};
use tracemill::{
    Collector, ConvertOptions, Error, ExplainOptions, Options, Outcome, PrintOptions, Result, Target, ThreadOptions,
};

use crate::args::{self, Cli, Command, Summary};
use crate::babeltrace::Choice;
use crate::calls;
use crate::component::Sink;
use crate::console::Console;
use crate::output::{self, Output};
use crate::status::Status;

pub fn run(command: Command, console: &Console) -> Result<Status> {
    // The progress bar must be gone before a summary shows.
    let show = |text: String, outcome: Outcome| {
        console.finish();
        output::print(format_args!("{}\n", text.trim_end())).map(|()| outcome)
    };
    let outcome = match command {
        Command::Print(print) => self::print(print, console),
        Command::Info(Summary { json, input }) => {
            if let [path] = &input.paths[..]
                && let Some(map) = input.options(console, false)?.instrumentation_map(path)?
            {
                return show(if json { map.to_json() } else { map.to_string() }, map.outcome).map(|_| Status::Whole);
            }
            let info = input.open(console)?.info()?;
            show(if json { info.to_json() } else { info.to_string() }, info.outcome().clone())
        }
        Command::Stats(Summary { json, input }) => {
            let stats = input.open(console)?.stats()?;
            show(if json { stats.to_json() } else { stats.to_string() }, stats.outcome)
        }
        Command::Check(Summary { json, input }) => {
            let outcome = input.open(console)?.check()?;
            show(if json { outcome.to_json() } else { outcome.to_string() }, outcome)
        }
        Command::Convert(convert) => self::convert(convert, console),
        Command::Account(account) => return calls::account(&account, console),
        Command::Stacks(stacks) => calls::stacks(&stacks, console),
        Command::Graph(graph) => calls::graph(&graph, console),
        Command::Threads(args::Threads { format, group_by, sort, top, input }) => {
            let mut options = ThreadOptions::default();
            options.by = group_by;
            options.sort = sort;
            let times = input.open(console)?.thread_times(&options)?;
            let text = times.text(format, top).to_string();
            show(text, times.outcome)
        }
        Command::Explain(args::Explain { format, slowest, tid, spans, input }) => {
            let mut options = ExplainOptions::default();
            options.spans = spans.options()?;
            options.slowest = slowest.into();
            options.tids = tid;
            let explained = input.open(console)?.explain(&options)?;
            show(if format == "json" { explained.to_json() } else { explained.to_string() }, explained.outcome)
        }
        Command::Ros(args::Ros { format, input }) => {
            let summary = input.open(console)?.ros()?;
            show(if format == "json" { summary.to_json() } else { summary.to_string() }, summary.outcome)
        }
        Command::View(view) => crate::view::run(&view, console),
        Command::Report(args::Report { destination, counter, spans, input }) => {
            console.catch_interrupts();
            input.open(console)?.report(&destination.output, &spans.with_counters(&counter)?, destination.force)
        }
        Command::Send { to, rate, input } => {
            console.catch_interrupts();
            input.open(console)?.send(&to, rate)
        }
        Command::Collect(collect) => self::collect(&collect, console),
        Command::Record(record) => return crate::record::run(&record, console),
        Command::Sql { .. } => {
            let advice = "In the source's folder, install it with `pip install '.[sql]'`, and run its `tracemill sql` or `python -m tracemill sql`.";
            Err(Error::new("`sql` comes with the Python package, not with this binary").advise(advice))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tracemill", &mut script);
            show(String::from_utf8_lossy(&script).into(), Outcome::default())
        }
        Command::Manual => show(manual()?, Outcome::default()),
    };
    Ok(Status::of(&outcome?))
}

fn print(print: args::Print, console: &Console) -> Result<Outcome> {
    let args::Print { input, text, .. } = &print;
    let mut options = PrintOptions::default();
    options.utc = input.clock_gmt;
    options.format = match print.format {
        args::PrintFormat::Text => tracemill::PrintFormat::Text,
        args::PrintFormat::Jsonl => tracemill::PrintFormat::JsonLines,
        args::PrintFormat::Csv => tracemill::PrintFormat::Csv,
    };
    let Choice { sink, path, hides_zero } = text.choose(&mut options, print.output.clone())?;
    let url = input
        .paths
        .iter()
        .filter_map(|path| path.to_str())
        .find(|path| ["net://", "net4://", "net6://"].iter().any(|scheme| path.starts_with(scheme)));
    if path.is_some() || print.follow || url.is_some() {
        console.catch_interrupts();
    }
    let reading = input.options(console, path.is_none() && std::io::stdout().is_terminal())?;
    let selection = input.selection()?;
    let is_text = sink == Sink::Text;
    let is_following = url.is_some() || print.follow;
    if is_following && sink == Sink::Counter {
        return Err(Error::usage("sink.utils.counter counts a whole trace, and cannot follow one"));
    }
    // For the other sinks, the path is a folder or is not used.
    let output = Output::new(path.as_deref().filter(|_| is_text || is_following), &reading, &input.paths)?;
    if is_text && let Some(live) = LiveInput::open(&reading, &input.paths, input.baud)? {
        return output.write(|file| live.print(&selection, &options, file, print.follow));
    }
    if is_following {
        return output.write(|file| match url {
            Some(_) if input.paths.len() > 1 => Err(Error::usage("a live session is read alone")),
            Some(url) => reading.follow_live(url, &selection, &options, file),
            None => reading.follow(&input.paths, &selection, &options, file),
        });
    }
    let trace = input.open_with(&reading)?;
    match sink {
        Sink::Text => output.write(|file| trace.print(&options, output::in_bulk(file))),
        Sink::Dummy => trace.check(),
        Sink::Counter => {
            let (counts, outcome) = count_messages(&trace, hides_zero)?;
            console.finish();
            output::print(counts).map(|()| outcome)
        }
        Sink::CtfMetadata => output::print(format_args!("{}\n", trace.metadata_text()?)).map(|()| Outcome::default()),
        Sink::Ctf => {
            if options.debug_info.is_some() {
                return Err(Error::usage("--debug-info is for printed events, and not for -o ctf"));
            }
            let folder = path.as_ref().ok_or_else(|| Error::usage("-o ctf needs a folder to write: -w DIR"))?;
            // babeltrace2 writes into a folder that exists.
            let folder = if folder.is_dir() { folder.join("trace") } else { folder.clone() };
            reading.check_output(&input.paths, &folder)?;
            // The library would advise --force, which this command does not have.
            if folder.symlink_metadata().is_ok() {
                return Err(Error::file(&folder, "exists already").advise("Give -w another folder."));
            }
            trace.convert(folder, &ConvertOptions::new(Target::Ctf1))
        }
    }
}

fn convert(convert: args::Convert, console: &Console) -> Result<Outcome> {
    let mut options = ConvertOptions::to(&convert.to);
    for (name, value) in convert.settings.iter().chain(convert.input.settings.of_target(&convert.to)) {
        options = options.setting(name, value);
    }
    options.force = convert.destination.force;
    options.spans = convert.spans.with_counters(&convert.counter)?;
    options.keep_context = convert.keep_context;
    options.breakdown = convert.breakdown;
    console.catch_interrupts();
    convert.input.open(console)?.convert(&convert.destination.output, &options)
}

fn collect(collect: &args::Collect, console: &Console) -> Result<Outcome> {
    let args::Collect { listen, from, metadata, baud, output, quota } = collect;
    // What a collector has received must be written.
    let stop = console.catch_interrupts_with_grace(std::time::Duration::MAX);
    let collected = if let (Some(from), Some(metadata)) = (from, metadata) {
        let options = console.attach(Options::new().setting("metadata", metadata), true);
        let input = LiveInput::open(&options, std::slice::from_ref(from), *baud)?;
        let input = input.ok_or_else(|| Error::file(from, "there is no serial device or pipe here"))?;
        console.say("listening", from.display());
        input.collect(metadata, output, *quota)?
    } else {
        let url = listen.as_deref().unwrap_or_default();
        let collector = Collector::bind(url, output, *quota)?;
        console.say("listening", format_args!("{}{}", &url[.."tcp://".len()], collector.address()?));
        collector.run(&stop)?
    };
    let is_complete = collected.refused == 0 && collected.lost_events == 0 && collected.lost_packets == 0;
    console.say(if is_complete { "done" } else { "warning" }, collected);
    Ok(Outcome::default())
}

/// One page, with a section for each command.
fn manual() -> Result<String> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    let mut page = Vec::new();
    cli.build();
    clap_mangen::Man::new(cli.clone()).render(&mut page)?;
    for command in cli.get_subcommands() {
        let man = clap_mangen::Man::new(command.clone());
        let mut section = Vec::new();
        man.render_synopsis_section(&mut section)?;
        man.render_description_section(&mut section)?;
        man.render_options_section(&mut section)?;
        man.render_extra_section(&mut section)?;
        let section = String::from_utf8_lossy(&section).replace(".SH ", ".SS ");
        page.extend(format!(".SH \"TRACEMILL {}\"\n{section}", command.get_name().to_uppercase()).bytes());
    }
    Ok(String::from_utf8_lossy(&page).replace(" EXTRA\n", " EXAMPLES\n"))
}
