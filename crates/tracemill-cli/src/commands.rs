//! Each command, as calls to the library.

use std::io::IsTerminal;

use clap::CommandFactory;
use tracemill::{
    AccountOptions, Collector, ConvertOptions, Error, Options, Outcome, PrintOptions, Result, Selection, SpanOptions,
    Target, Trace,
};

use crate::args::{self, Cli, Command, Input, Summary};
use crate::babeltrace::Sink;
use crate::console::Console;
use crate::output::{self, Output};

pub fn run(command: Command, console: &Console) -> Result<Outcome> {
    // The progress bar must be gone before a summary shows.
    let show = |text: String, outcome: Outcome| {
        console.finish();
        output::print(format_args!("{}\n", text.trim_end())).map(|()| outcome)
    };
    match command {
        Command::Print(print) => self::print(print, console),
        Command::Info(Summary { json, input }) => {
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
        Command::Account(account) => {
            let summed = self::account(&account, console)?;
            let text = match account.format.as_str() {
                "json" => summed.to_json(),
                "csv" => summed.to_csv(),
                _ => summed.to_string(),
            };
            show(text, summed.outcome)
        }
        Command::Stacks(args::Stacks { format, output: path, spans, input }) => {
            if path.is_some() {
                console.catch_interrupts();
            }
            let reading = input.options(console, false)?;
            let output = Output::new(path.as_deref(), &reading, &input.paths)?;
            let stacks = reading.open(&input.paths)?.select(&input.selection()?)?.stacks(&spans.options()?)?;
            console.finish();
            output.write(|file| if format == "svg" { stacks.write_svg(file) } else { stacks.write_folded(file) })?;
            Ok(stacks.outcome)
        }
        Command::Report(args::Report { destination, spans, input }) => {
            console.catch_interrupts();
            input.open(console)?.report(&destination.output, &spans.options()?, destination.force)
        }
        Command::Send { to, rate, input } => {
            console.catch_interrupts();
            input.open(console)?.send(&to, rate)
        }
        Command::Collect { listen, output, quota } => {
            // A collector has no temporary files, and what it has received must be written.
            let stop = console.catch_interrupts_with_grace(std::time::Duration::MAX);
            let collector = Collector::bind(&listen, output, quota)?;
            console.say("listening", format_args!("{}{}", &listen[.."tcp://".len()], collector.address()?));
            let collected = collector.run(&stop)?;
            let is_complete = collected.refused == 0 && collected.lost_events == 0 && collected.lost_packets == 0;
            console.say(if is_complete { "done" } else { "warning" }, collected);
            Ok(Outcome::default())
        }
        Command::Sql { .. } => {
            let advice = "Install it with `pip install 'tracemill[sql]'`, and run its `tracemill sql` or `python -m tracemill sql`.";
            Err(Error::new("`sql` comes with the Python package, not with this binary").advise(advice))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tracemill", &mut script);
            show(String::from_utf8_lossy(&script).into(), Outcome::default())
        }
        Command::Manual => show(manual()?, Outcome::default()),
    }
}

fn print(print: args::Print, console: &Console) -> Result<Outcome> {
    let args::Print { input, text, output: path, .. } = &print;
    let mut options = PrintOptions::default();
    options.utc = input.clock_gmt;
    options.format = match print.format {
        args::PrintFormat::Text => tracemill::PrintFormat::Text,
        args::PrintFormat::Jsonl => tracemill::PrintFormat::JsonLines,
        args::PrintFormat::Csv => tracemill::PrintFormat::Csv,
    };
    text.apply(&mut options, path.is_none())?;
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
    if url.is_some() || print.follow {
        return Output::new(path.as_deref(), &reading, &input.paths)?.write(|file| match url {
            Some(_) if input.paths.len() > 1 => Err(Error::usage("a live session is read alone")),
            Some(url) => reading.follow_live(url, &selection, &options, file),
            None => reading.follow(&input.paths, &selection, &options, file),
        });
    }
    let trace = reading.open(&input.paths)?.select(&selection)?;
    match text.output_format {
        Sink::Text => Output::new(path.as_deref(), &reading, &input.paths)?.write(|file| trace.print(&options, file)),
        Sink::Dummy => trace.check(),
        Sink::CtfMetadata => output::print(format_args!("{}\n", trace.metadata_text()?)).map(|()| Outcome::default()),
        Sink::Ctf => {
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
    let mut options = ConvertOptions::new(convert.to);
    (options.force, options.spans) = (convert.destination.force, convert.spans.options()?);
    (options.compression, options.checksum) = (convert.compress, convert.checksum);
    (options.version, options.byte_order) = (convert.format_version, convert.byte_order);
    options.key_file = convert.input.key_file.clone().filter(|_| convert.to == Target::Ctf16);
    console.catch_interrupts();
    convert.input.open(console)?.convert(&convert.destination.output, &options)
}

fn account(account: &args::Account, console: &Console) -> Result<tracemill::Account> {
    let (input, mut options) = (&account.input, AccountOptions::default());
    (options.spans, options.group_by) = (account.spans.options()?, account.group_by.clone());
    (options.sort, options.slowest) = (account.sort, account.slowest.into());
    let mut summed = input.open(console)?.account(&options)?;
    if let Some(other) = &account.baseline {
        if !other.is_dir() {
            console.catch_interrupts();
        }
        let reading = account.baseline_map.iter().fold(input.options(console, false)?, Options::instr_map);
        summed = summed.compare(reading.open([other])?.select(&input.selection()?)?.account(&options)?);
    }
    summed.rows.truncate(account.top.unwrap_or(usize::MAX));
    Ok(summed)
}

impl args::Spans {
    fn options(&self) -> Result<SpanOptions> {
        self.span.iter().try_fold(SpanOptions::new(), |options, rule| options.pair(rule))
    }
}

/// One page, with a section for each command.
fn manual() -> Result<String> {
    let (mut cli, mut page) = (Cli::command().disable_help_subcommand(true), Vec::new());
    cli.build();
    clap_mangen::Man::new(cli.clone()).render(&mut page)?;
    for command in cli.get_subcommands() {
        let (man, mut section) = (clap_mangen::Man::new(command.clone()), Vec::new());
        man.render_synopsis_section(&mut section)?;
        man.render_description_section(&mut section)?;
        man.render_options_section(&mut section)?;
        man.render_extra_section(&mut section)?;
        let section = String::from_utf8_lossy(&section).replace(".SH ", ".SS ");
        page.extend(format!(".SH \"TRACEMILL {}\"\n{section}", command.get_name().to_uppercase()).bytes());
    }
    Ok(String::from_utf8_lossy(&page).replace(" EXTRA\n", " EXAMPLES\n"))
}

impl Input {
    pub fn open(&self, console: &Console) -> Result<Trace> {
        self.options(console, false)?.open(&self.paths)?.select(&self.selection()?)
    }

    pub fn options(&self, console: &Console, data_on_terminal: bool) -> Result<Options> {
        // Archives and pipes are copied to a temporary folder, which an interrupt must not leave behind.
        if self.paths.iter().any(|path| !path.is_dir()) {
            console.catch_interrupts();
        }
        let offset =
            i128::from(self.clock_offset.unwrap_or(0)) * 1_000_000_000 + i128::from(self.clock_offset_ns.unwrap_or(0));
        let mut options = Options::new().threads(self.threads.unwrap_or(0).into()).strict(self.strict);
        options = options.clock_offset(offset).correlate(self.clock_force_correlate);
        options = self.instr_map.iter().fold(options, Options::instr_map);
        options = self.key_file.iter().fold(options, Options::key_file);
        options = self.metadata.iter().fold(options, Options::metadata);
        for shift in &self.shift {
            let (path, by) = shift
                .rsplit_once('=')
                .ok_or_else(|| Error::usage("--shift takes PATH=DURATION, such as app.xray=-1.5s"))?;
            options = options.shift(path, tracemill::parse_duration(by)?);
        }
        Ok(console.attach(options, data_on_terminal))
    }

    pub fn selection(&self) -> Result<Selection> {
        let mut selection = Selection::new().utc(self.clock_gmt).stream_intersection(self.stream_intersection);
        if let Some(range) = &self.timerange {
            let bounds = range.trim().trim_start_matches('[').trim_end_matches(']').split_once(',');
            let (begin, end) = bounds.ok_or_else(|| Error::usage("--timerange takes BEGIN,END or [BEGIN,END]"))?;
            selection = selection.begin(begin).end(end);
        }
        selection = self.begin.iter().fold(selection, Selection::begin);
        selection = self.end.iter().fold(selection, Selection::end);
        selection = self.event.iter().fold(selection, Selection::event);
        selection = self.filter.iter().fold(selection, Selection::filter);
        Ok(self.limit.into_iter().fold(selection, Selection::limit))
    }
}
