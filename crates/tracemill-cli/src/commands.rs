//! Each command, as calls to the library.

use std::fmt::Display;
use std::io::IsTerminal;

use clap::CommandFactory;
use tracemill::{
    AccountFormat, AccountOptions, Collector, ConvertOptions, Error, ExplainOptions, Options, Outcome, PrintOptions,
    Result, Selection, SpanOptions, Target, ThreadOptions, Trace,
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
        Command::Account(account) => self::account(&account, console),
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
    let mut options = ConvertOptions::to(&convert.to);
    for (name, value) in convert.settings.iter().chain(convert.input.settings.of_target(&convert.to)) {
        options = options.setting(name, value);
    }
    options.force = convert.destination.force;
    options.spans = convert.counter.iter().fold(convert.spans.options()?, |spans, field| spans.counter(field));
    options.keep_context = convert.keep_context;
    console.catch_interrupts();
    convert.input.open(console)?.convert(&convert.destination.output, &options)
}

fn account(account: &args::Account, console: &Console) -> Result<Outcome> {
    let input = &account.input;
    let mut options = AccountOptions::default();
    options.spans = account.spans.options()?;
    options.then_by.clone_from(&account.group_by);
    options.sort = account.sort;
    options.slowest = account.slowest.into();
    let show = |text: &dyn Display, outcome: &Outcome| {
        console.finish();
        let end = if account.format == AccountFormat::Json { "\n" } else { "" };
        output::print(format_args!("{text}{end}")).map(|()| outcome.clone())
    };

    let trace = input.open(console)?;
    if account.open {
        let open = trace.open_spans(&options.spans)?;
        return show(&open.text(account.format, account.top), &open.outcome);
    }
    let Some(other) = &account.baseline else {
        let summed = trace.compact_account(&options)?;
        return show(&summed.text(account.format, account.top), summed.outcome());
    };
    let summed = trace.account(&options)?;
    if !other.is_dir() {
        console.catch_interrupts();
    }
    let reading = account.baseline_map.iter().fold(input.options(console, false)?, Options::instr_map);
    let compared = summed.compare(reading.open([other])?.select(&input.selection()?)?.account(&options)?);
    show(&compared.text(account.format, account.top), &compared.outcome)
}

impl args::Spans {
    fn options(&self) -> Result<SpanOptions> {
        let options = self.kind.iter().copied().fold(SpanOptions::new(), SpanOptions::kind);
        self.span.iter().try_fold(options, |options, rule| options.pair(rule))
    }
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
        options = self.settings.iter().fold(options, |options, (name, value)| options.setting(name, value));
        options = self.thread.iter().fold(options, Options::thread_field);
        options = self.switch.iter().fold(options, Options::switch_event);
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
